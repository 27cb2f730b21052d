"""Reports, comparisons and tables of stored runs."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeGuard

import polars as pl

from evaluator.analysis.browsing import ListedRun, list_runs
from evaluator.analysis.comparing.comparison import DETECT, compare
from evaluator.analysis.comparing.contenders import pairs_named
from evaluator.analysis.comparing.gate import GateResult, Limits, gate
from evaluator.analysis.comparing.pairing import Pair
from evaluator.analysis.comparing.table import Table, build_table
from evaluator.analysis.json_form import as_json
from evaluator.analysis.report import build_report
from evaluator.analysis.stored_run import StoredRun
from evaluator.api.files import Files, PathLike
from evaluator.errors import InputError
from evaluator.report.comparison_blocks import comparison_blocks
from evaluator.report.document import Block, as_html, as_markdown
from evaluator.report.gate import with_cause
from evaluator.report.paper_table import as_latex, paper_block
from evaluator.report.run_blocks import report_blocks
from evaluator.report.table import as_csv, table_block, table_json
from evaluator.store.grouping import cells_named
from evaluator.store.index import RunIndex

RunOrGroup = PathLike | Sequence[PathLike]  # Several runs are a group of training seeds.

log = logging.getLogger(__name__)


class Result(dict[str, Any]):
    """What the command's --json prints. A notebook shows it as tables."""

    blocks: Sequence[Block] = ()

    def _repr_html_(self) -> str:
        return as_html(self.blocks)


def shown(document: Mapping[str, Any], blocks: Sequence[Block]) -> Result:
    result = Result(document)
    result.blocks = blocks
    return result


def report_run(
    run: PathLike,
    *,
    by: str | Sequence[str] = (),
    full: bool = False,
    out: PathLike = "results",
    html: PathLike | None = None,
    chart: PathLike | None = None,
) -> Result:
    """Explains a run's score. `run` is a run's folder, `NAME` or `NAME@STEP`."""
    files = Files(html, chart)
    opened = open_run(run, out)
    report = build_report(opened, [by] if isinstance(by, str) else by, full=full)
    files.write_report(opened, report)
    return shown(as_json(report), report_blocks(report, full=full))


def compare_runs(
    baseline: RunOrGroup,
    run: RunOrGroup | None = None,
    *more: RunOrGroup,
    common: bool = False,
    rescore: bool = False,
    detect: float = DETECT,
    out: PathLike = "results",
    full: bool = False,
    html: PathLike | None = None,
    chart: PathLike | None = None,
) -> Result:
    """Says whether runs really differ from a baseline, and why. A sweep's name alone compares its rows."""
    files = Files(html, chart)
    pairs = open_pairs(
        [baseline, *([] if run is None else [run]), *more], out, common=common, rescore=rescore
    )
    result = compare(pairs, detect)
    files.write_comparison(pairs, result)
    return shown(as_json(result), comparison_blocks(result, full=full))


def table_runs(
    run: PathLike | Sequence[RunOrGroup],
    *more: RunOrGroup,
    baseline: PathLike | None = None,
    common: bool = False,
    out: PathLike = "results",
    html: PathLike | None = None,
    chart: PathLike | None = None,
    latex: bool = False,
    markdown: bool = False,
    csv: bool = False,
) -> Result | str:
    """Lays runs out with variants down and benchmarks across. A sweep's name stands for its runs.

    One list is the runs. Several lists, or lists in a list, are groups of seeds.
    With `latex`, `markdown` or `csv`, it returns the text that the command prints with that flag.
    """
    files = Files(html, chart)
    sides = list[Any]([run, *more])
    if not _is_one(run) and all(map(_is_one, more)):
        sides[:1] = sides[0]
    if not sides:
        raise InputError("a table needs a run. Give at least one.")
    if latex + markdown + csv > 1:
        raise InputError("latex, markdown and csv each choose what is returned. Give one.")
    table = open_table(list(map(_name_of, sides)), out, baseline, common=common)
    files.write_table(table)
    if latex or markdown or csv:
        return table_text(table, latex=latex, csv=csv)
    return shown(table_json(table), [table_block(table)])


def table_text(table: Table, *, latex: bool, csv: bool) -> str:
    """Returns a table as LaTeX, as CSV, or else as Markdown."""
    if latex:
        return as_latex(table)
    return as_csv(table) if csv else as_markdown([paper_block(table)])


def runs(out: PathLike = "results", *, sort: str = "time") -> pl.DataFrame:
    """Returns a row for each run that can be read, with a column for each key of its contract."""
    listed = (as_json(each) for each in list_runs(Path(out), sort=sort) if isinstance(each, ListedRun))
    rows = [
        {key: value for key, value in each.items() if key != "settings"}
        | {key: _cell(value) for key, value in each["settings"].items() if "." in key}
        for each in listed
    ]
    return pl.DataFrame(rows, infer_schema_length=None, strict=False)


def _cell(value: object) -> object:
    """Returns a list as JSON text, and any other value as it is."""
    # A key may be text in one run and a list in another, and a column has one type.
    return json.dumps(value) if isinstance(value, list) else value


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
    return with_cause(gate(new, accepted, limits))


def open_run(run: PathLike, out: PathLike) -> StoredRun:
    """Opens a run, finished or not."""
    return StoredRun.of(RunIndex(Path(out)).find(os.fspath(run), allow_partial=True))


def _is_one(side: object) -> TypeGuard[PathLike]:
    return isinstance(side, str | os.PathLike)


def _name_of(side: Any) -> str:
    return os.fspath(side) if _is_one(side) else ",".join(map(os.fspath, side))


def open_pairs(sides: Sequence[RunOrGroup], out: PathLike, *, common: bool, rescore: bool) -> list[Pair]:
    return pairs_named(RunIndex(Path(out)), list(map(_name_of, sides)), common=common, rescore=rescore)


def open_table(runs: Sequence[PathLike], out: PathLike, baseline: PathLike | None, *, common: bool) -> Table:
    index = RunIndex(Path(out))
    cells = [cell for run in runs for cell in cells_named(index, os.fspath(run))]
    return build_table(cells, None if baseline is None else os.fspath(baseline), common=common)
