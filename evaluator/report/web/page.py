"""Putting a report's blocks, charts and problems into one page."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from evaluator.analysis import breakdowns
from evaluator.analysis.breakdowns import Breakdown
from evaluator.analysis.cells import Cell, Contender
from evaluator.analysis.comparing.comparison import Comparisons
from evaluator.analysis.comparing.pairing import Pair
from evaluator.analysis.comparing.steps import steps_in
from evaluator.analysis.comparing.table import Table
from evaluator.analysis.report import Report
from evaluator.analysis.stored_run import StoredRun
from evaluator.report.charts import (
    Chart,
    Lines,
    Measure,
    as_chart,
    cost_charts,
    draw_charts,
    parts_figure,
    pass_at_k_figures,
    report_figure,
    series_charts,
    step_charts,
    table_figure,
)
from evaluator.report.comparison_blocks import comparison_blocks, side_names
from evaluator.report.document import Block, as_markdown, one_line
from evaluator.report.latex import block_as_latex
from evaluator.report.run_blocks import accuracy_block, report_blocks
from evaluator.report.series import step_block
from evaluator.report.summary import title
from evaluator.report.table import cell_address, seeds_block, table_block
from evaluator.report.table_verdicts import table_verdicts
from evaluator.report.web.problems import browser_data

_HERE = Path(__file__).parent
_MOST_GROUPS = 40
_TABLE_SHARE = 0.5
_SHARES = {
    "Accuracy": Measure(lambda point: point.accuracy, is_share=True, has_interval=True),
    "Strict format": Measure(lambda point: point.strict_format, is_share=True),
}


def report_page(run: StoredRun, report: Report) -> str:
    name = report.summary.name
    charts = []
    if report.summary.score.problems:
        lengths = {f"{kind.capitalize()} length": report.lengths[kind] for kind in ("output", "input")}
        charts = [as_chart(report_figure(report))]
        charts += draw_charts({name: report}, lengths, {"Right answers by subject and level": _grid(run)})
    lead, *blocks = report_blocks(replace(report, by=None), full=True)
    blocks = [
        block for block in blocks if block.title not in ("Input length", "Output length")
    ]  # They are charts.
    heading = title(report.summary).replace("\n", ". ")
    return _render(
        heading,
        lead.notes,
        [*blocks, *_totals(run)],
        charts,
        [browser_data([Contender(name, {"": Cell.of([run])})])],
        subject=name,
    )


def _totals(run: StoredRun, suffix: str = "") -> list[Block]:
    blocks = []
    for key in ("subject", "level"):
        groups = breakdowns.accuracy_by(run, [key])
        if any(group.labels[key] is not None for group in groups):
            weakest_first = sorted(groups, key=lambda group: group.score.accuracy)[:_MOST_GROUPS]
            more = [f"These are the weakest of {len(groups):,}."] if len(groups) > _MOST_GROUPS else []
            block = accuracy_block(weakest_first if key == "subject" or more else groups, run.scores.measure)
            blocks.append(replace(block, title=block.title + suffix, notes=more))
    return blocks


def comparison_page(pairs: Sequence[Pair], result: Comparisons) -> str:
    names = side_names(result)
    contenders = [pairs[0].baseline, *(pair.run for pair in pairs)]
    contenders = [replace(each, name=name) for each, name in zip(contenders, names, strict=True)]
    runs = {each.name: each.run for each in contenders if each.run}
    sides = [result.comparisons[0].sides["baseline"], *(each.sides["run"] for each in result.comparisons)]
    charts = list(map(as_chart, [parts_figure(result), *pass_at_k_figures(result)]))
    charts += draw_charts(
        dict(zip(names, sides, strict=True)),
        {
            f"Output length of {each.name}": breakdowns.lengths(each.runs, "output_tokens")
            for each in contenders
        },
        {f"Right answers of {name}": _grid(run) for name, run in runs.items()},
    )
    lead, *blocks = comparison_blocks(result, full=True)
    blocks += (block for name, run in runs.items() for block in _totals(run, f" ({name})"))
    # A run that was compared on other problems than the first has a baseline that was cut down otherwise.
    widest = max((pair.baseline for pair in pairs), key=lambda baseline: baseline.scores.problems.height)
    problems = browser_data([replace(widest, name=names[0]), *contenders[1:]])
    return _render(f"{', '.join(names[1:])} against {names[0]}", lead.notes, blocks, charts, [problems])


def table_page(table: Table) -> str:
    """Returns a table's page.

    Each figure links to the problems that it counts, for which the runs share a part of a page's room.
    """
    runs = [run for cell in table.counted.values() for run in cell.runs]
    sets = []
    for (row, column), cell in table.counted.items():
        title = f"Problems of {row} on {column}" + (f": {cell.run.folder.path.name}" if cell.run else "")
        contender = Contender(cell_address(table, row, column), {column: cell})
        sets.append(browser_data([contender], one_line(title), _TABLE_SHARE * len(cell.runs) / len(runs)))
    subject = " ".join(dict.fromkeys(run.record.contract.partition(".")[0] for run in runs))
    figure = table_figure(table)
    steps = steps_in(table)
    charts = [as_chart(figure)] if figure else []
    charts += step_charts(table) if table.has_steps else cost_charts(table)
    blocks = [step_block(steps)] if steps and table.has_steps else [table_block(table), seeds_block(table)]
    title = f"{subject} by step" if table.has_steps else "Table"
    return _render(title, table_verdicts(table), blocks, charts, sets, is_table=True, subject=subject)


def trend_page(lines: Lines, blocks: Sequence[Block]) -> str:
    measures = _SHARES | {
        "Total tokens": Measure(lambda point: point.total_tokens),
        "Output tokens a second": Measure(lambda point: point.output_tokens_per_second),
    }
    return _render(
        "Night by night", [], blocks, series_charts("night (UTC)", lines, measures) if lines else [], []
    )


def _grid(run: StoredRun) -> list[Breakdown]:
    return breakdowns.accuracy_by(run, ["subject", "level"])


def _render(
    title: str,
    lead: Sequence[str],
    blocks: Sequence[Block],
    charts: Sequence[Chart],
    sets: Sequence[Mapping[str, Any]],
    *,
    is_table: bool = False,
    subject: str = "",
) -> str:
    template, style, script = (_read(name) for name in ("page.html", "page.css", "page.js"))
    if sets:
        font = b64encode((_HERE / "temml/Temml.woff2").read_bytes()).decode()
        style = (
            _read("temml/Temml-Local.css").replace("'Temml.woff2'", f"data:font/woff2;base64,{font}") + style
        )
        script = ";\n".join(
            [
                f"/* Temml: {_read('temml/LICENSE')} */",
                _read("temml/temml.min.js"),
                script,
                *map(_read, ("maths.js", "problem.js", "browser.js")),
            ]
        )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["one_line"] = one_line
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(template).render(
        title=title,
        lead=lead,
        blocks=[block for block in blocks if not block.is_empty],
        subject=subject or title,
        is_table=is_table,
        charts=charts,
        leading=min(1, len(charts)) if is_table else len(charts),
        data=sets,
        as_markdown=as_markdown,
        as_latex=block_as_latex,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read(name: str) -> str:
    return (_HERE / name).read_text("utf-8")
