"""Reports and comparisons from Python."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evaluator.analysis.comparison import compare, pair_up, require_distinct
from evaluator.analysis.report import build_report
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.table import build_table
from evaluator.store.lookup import find_run, find_runs

PathLike = str | os.PathLike[str]


def report_run(
    run: PathLike, *, by: str | Sequence[str] = (), full: bool = False, out: PathLike = "results"
) -> dict[str, Any]:
    """What `evaluator report --json` prints. `run` is a run's folder, or a contract's name."""
    loaded = StoredRun.open(find_run(os.fspath(run), Path(out), allow_partial=True))
    return build_report(loaded, [by] if isinstance(by, str) else by, full=full)


def compare_runs(
    baseline: PathLike,
    run: PathLike,
    *more: PathLike,
    common: bool = False,
    rescore: bool = False,
    out: PathLike = "results",
) -> dict[str, Any]:
    """What `evaluator compare --json` prints."""
    first, *others = (StoredRun.open(find_run(os.fspath(each), Path(out))) for each in (baseline, run, *more))
    require_distinct([first, *others])
    return compare(pair_up(first, others, common=common, rescore=rescore))


def table_runs(
    run: PathLike | Sequence[PathLike],
    *more: PathLike,
    baseline: PathLike | None = None,
    out: PathLike = "results",
) -> dict[str, Any]:
    """What `evaluator table --json` prints. A sweep's name stands for its runs."""
    names = [os.fspath(each) for each in (*([run] if isinstance(run, str | os.PathLike) else run), *more)]
    return build_table(find_runs(names, Path(out)), None if baseline is None else os.fspath(baseline))
