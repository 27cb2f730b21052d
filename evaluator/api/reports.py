"""Reports, comparisons and tables of stored runs."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evaluator.analysis.comparing.comparison import DETECT, compare
from evaluator.analysis.comparing.gate import GateResult, Limits, gate
from evaluator.analysis.comparing.pairing import RunPair, pair_up
from evaluator.analysis.comparing.table import Table, build_table
from evaluator.analysis.json_form import as_json
from evaluator.analysis.report import build_report
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import InputError
from evaluator.report.table import table_json
from evaluator.store.index import RunIndex

PathLike = str | os.PathLike[str]

log = logging.getLogger(__name__)


def report_run(
    run: PathLike, *, by: str | Sequence[str] = (), full: bool = False, out: PathLike = "results"
) -> dict[str, Any]:
    """Returns what `evaluator report --json` prints. `run` is a run's folder, `NAME` or `NAME@STEP`."""
    return dict(as_json(build_report(open_run(run, out), [by] if isinstance(by, str) else by, full=full)))


def compare_runs(
    baseline: PathLike,
    run: PathLike,
    *more: PathLike,
    common: bool = False,
    rescore: bool = False,
    detect: float = DETECT,
    out: PathLike = "results",
) -> dict[str, Any]:
    """Returns what `evaluator compare --json` prints."""
    pairs = open_pairs([baseline, run, *more], out, common=common, rescore=rescore)
    return dict(as_json(compare(pairs, detect)))


def table_runs(
    run: PathLike | Sequence[PathLike],
    *more: PathLike,
    baseline: PathLike | None = None,
    common: bool = False,
    out: PathLike = "results",
) -> dict[str, Any]:
    """Returns what `evaluator table --json` prints. A sweep's name stands for its runs."""
    runs = [*([run] if isinstance(run, str | os.PathLike) else run), *more]
    return table_json(open_table(runs, out, baseline, common=common))


def gate_run(run: str, baseline: str, out: Path, limits: Limits) -> GateResult:
    index = RunIndex(out)
    # Last night's run must not stand in for one that did not finish.
    new, accepted = map(
        StoredRun.of, (index.find(run, latest=True), index.find(baseline, allow_partial=True))
    )
    if new.record.run_id == accepted.record.run_id:
        if baseline == new.record.contract:
            raise InputError(
                f"--baseline {baseline} is its newest run, the one being gated. Give the baseline's folder."
            )
        log.warning("the run is its own baseline, so only the limits can fail.")
    return gate(new, accepted, limits)


def open_run(run: PathLike, out: PathLike) -> StoredRun:
    """Opens a run, finished or not."""
    return StoredRun.of(RunIndex(Path(out)).find(os.fspath(run), allow_partial=True))


def open_pairs(runs: Sequence[PathLike], out: PathLike, *, common: bool, rescore: bool) -> list[RunPair]:
    index = RunIndex(Path(out))
    first, *others = (StoredRun.of(index.find(os.fspath(run))) for run in runs)
    return pair_up(first, others, common=common, rescore=rescore)


def open_table(runs: Sequence[PathLike], out: PathLike, baseline: PathLike | None, *, common: bool) -> Table:
    slots = RunIndex(Path(out)).slots([os.fspath(run) for run in runs])
    return build_table(slots, None if baseline is None else os.fspath(baseline), common=common)
