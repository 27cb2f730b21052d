"""Putting a report's blocks, charts and problems into one page."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from evaluator.analysis import tables
from evaluator.analysis.comparison import Pair
from evaluator.analysis.loaded import LoadedRun
from evaluator.report.comparison_blocks import comparison_blocks, names_of, verdict_sentence
from evaluator.report.document import Block, one_line
from evaluator.report.run_blocks import detail_blocks, summary_block
from evaluator.report.web.charts import Chart, draw_charts
from evaluator.report.web.problems import MOST_PROBLEMS, browser_data

_HERE = Path(__file__).parent


def report_page(run: LoadedRun, report: Mapping[str, Any]) -> str:
    name, charts = report["contract"], []
    if report["problems"]:
        lengths = {f"{kind.capitalize()} length": report["lengths"][kind] for kind in ("output", "input")}
        charts = draw_charts([(name, report)], lengths, {"Right answers by subject and level": _grid(run)})
    summary = summary_block(report)
    lead = [f"pass@1 {value}" for label, value in summary.rows if label == "pass@1"]
    # The page has the histograms as charts.
    blocks = [
        summary,
        *(block for block in detail_blocks(report) if block.title not in ("Input length", "Output length")),
    ]
    return _render(summary.title, lead, blocks, charts, [(name, run)])


def comparison_page(pairs: Sequence[Pair], result: Mapping[str, Any]) -> str:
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


def _grid(run: LoadedRun) -> list[dict[str, Any]]:
    return tables.accuracy_by(run.selected, ["subject", "level"])


def _render(
    title: str,
    lead: Sequence[str],
    blocks: Sequence[Block],
    charts: Sequence[Chart],
    runs: Sequence[tuple[str, LoadedRun]],
) -> str:
    template, style, script = (
        (_HERE / name).read_text("utf-8") for name in ("page.html", "page.css", "browser.js")
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["one_line"] = one_line
    data = browser_data(runs)
    return environment.from_string(template).render(
        title=title,
        lead=lead,
        blocks=blocks,
        charts=charts,
        data=data,
        limit=MOST_PROBLEMS if len(data["problems"]) == MOST_PROBLEMS else None,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
