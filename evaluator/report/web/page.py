"""Putting a report's blocks, charts and problems into one page."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from evaluator.analysis import tables
from evaluator.analysis.comparison import RunPair
from evaluator.analysis.stored_run import StoredRun
from evaluator.report.comparison_blocks import comparison_blocks, names_of, verdict_sentence
from evaluator.report.document import Block, one_line
from evaluator.report.run_blocks import detail_blocks, summary_block
from evaluator.report.series import by_contract, step_blocks, strict_share
from evaluator.report.summary import accuracy_label
from evaluator.report.table import table_block
from evaluator.report.web.charts import Chart, Lines, Measure, cost_charts, draw_charts, series_charts
from evaluator.report.web.problems import MOST_PROBLEMS, browser_data

_HERE = Path(__file__).parent
_SHARES = {
    "Accuracy": Measure(itemgetter("accuracy"), is_share=True, interval="accuracy_ci95"),
    "Strict format": Measure(strict_share, is_share=True),
}


def report_page(run: StoredRun, report: Mapping[str, Any]) -> str:
    name, charts = report["contract"], []
    if report["problems"]:
        lengths = {f"{kind.capitalize()} length": report["lengths"][kind] for kind in ("output", "input")}
        charts = draw_charts([(name, report)], lengths, {"Right answers by subject and level": _grid(run)})
    summary = summary_block(report)
    lead = [f"{label} {value}" for label, value in summary.rows if label == accuracy_label(report)]
    # The page has the histograms as charts.
    blocks = [
        summary,
        *(block for block in detail_blocks(report) if block.title not in ("Input length", "Output length")),
    ]
    return _render(summary.title, lead, blocks, charts, [(name, run)])


def comparison_page(pairs: Sequence[RunPair], result: Mapping[str, Any]) -> str:
    comparisons = result["comparisons"]
    names = [names_of(comparisons[0])[0], *(names_of(comparison)[1] for comparison in comparisons)]
    if len(set(names)) < len(names):
        names = [pairs[0].baseline.folder.path.name, *(pair.run.folder.path.name for pair in pairs)]
    runs = list(zip(names, [pairs[0].baseline, *(pair.run for pair in pairs)], strict=True))
    figures = [
        comparisons[0]["sides"]["baseline"],
        *(comparison["sides"]["run"] for comparison in comparisons),
    ]
    charts = draw_charts(
        list(zip(names, figures, strict=True)),
        {f"Output length of {name}": tables.lengths(run.selected, "output_tokens") for name, run in runs},
        {f"Right answers of {name}": _grid(run) for name, run in runs},
    )
    blocks = [block for block in comparison_blocks(result, list_rows=False) if block.title != "Verdict"]
    return _render(
        f"{', '.join(names[1:])} against {names[0]}",
        list(map(verdict_sentence, comparisons)),
        blocks,
        charts,
        runs,
    )


def table_page(table: Mapping[str, Any]) -> str:
    return _render("Table", [], [table_block(table)], cost_charts(table), [])


def steps_page(summaries: Sequence[Mapping[str, Any]]) -> str:
    lines = {
        name: [(s["checkpoint_step"], s) for s in steps] for name, steps in by_contract(summaries).items()
    }
    charts = series_charts(
        "step", lines, _SHARES | {"Mean output length": Measure(itemgetter("output_tokens_mean"))}
    )
    return _render(f"{', '.join(lines)} by step", [], step_blocks(summaries), charts, [])


def trend_page(lines: Lines, blocks: Sequence[Block]) -> str:
    costs = {
        "Total tokens": Measure(lambda summary: tables.cost(summary)["total_tokens"]),
        "Output tokens a second": Measure(itemgetter("output_tokens_per_second")),
    }
    return _render(
        "Night by night",
        [],
        blocks,
        series_charts("night (UTC)", lines, _SHARES | costs) if lines else [],
        [],
    )


def _grid(run: StoredRun) -> list[dict[str, Any]]:
    return tables.accuracy_by(run.selected, ["subject", "level"])


def _render(
    title: str,
    lead: Sequence[str],
    blocks: Sequence[Block],
    charts: Sequence[Chart],
    runs: Sequence[tuple[str, StoredRun]],
) -> str:
    template, style, script = (
        (_HERE / name).read_text("utf-8") for name in ("page.html", "page.css", "browser.js")
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["one_line"] = one_line
    data = browser_data(runs) if runs else None
    return environment.from_string(template).render(
        title=title,
        lead=lead,
        blocks=blocks,
        charts=charts,
        data=data,
        limit=MOST_PROBLEMS if data and len(data["problems"]) == MOST_PROBLEMS else None,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
