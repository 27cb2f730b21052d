"""Putting a report's blocks, charts and problems into one page."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from evaluator.analysis import tables
from evaluator.analysis.comparison import RunPair
from evaluator.analysis.stored_run import StoredRun
from evaluator.report.comparison_blocks import comparison_blocks, names_of, verdict_sentence
from evaluator.report.document import Block, as_markdown, one_line
from evaluator.report.latex import block_as_latex
from evaluator.report.run_blocks import accuracy_block, detail_blocks, summary_block
from evaluator.report.series import by_contract, step_blocks, strict_share
from evaluator.report.summary import accuracy_label
from evaluator.report.table import table_block
from evaluator.report.web.charts import Chart, Lines, Measure, cost_charts, draw_charts, series_charts
from evaluator.report.web.problems import browser_data

_HERE = Path(__file__).parent
_MOST_GROUPS = 40
_SHARES = {
    "Accuracy": Measure(itemgetter("accuracy"), is_share=True, interval="accuracy_ci95"),
    "Strict format": Measure(strict_share, is_share=True),
}


def report_page(run: StoredRun, report: dict[str, Any]) -> str:
    name, charts = report["contract"], []
    if report["problems"]:
        lengths = {f"{kind.capitalize()} length": report["lengths"][kind] for kind in ("output", "input")}
        charts = draw_charts([(name, report)], lengths, {"Right answers by subject and level": _grid(run)})
    summary = summary_block(report)
    lead = [
        f"{label} {value}"
        for label, value in summary.rows
        if label.startswith("avg@") or label == accuracy_label(report)
    ]
    if len(lead) > 1:
        lead[1] += ", of each problem's first sample"
    # The page has the histograms as charts.
    details = [
        block
        for block in detail_blocks(report | {"by": None})
        if block.title not in ("Input length", "Output length")
    ]
    return _render(summary.title, lead, [summary, *_totals(run), *details], charts, [(name, run)])


def _totals(run: StoredRun, suffix: str = "") -> list[Block]:
    blocks, lacking = [], []
    for key in ("subject", "level"):
        groups = tables.accuracy_by(run.selected, [key])
        if any(group[key] is not None for group in groups):
            weakest_first = sorted(groups, key=itemgetter("accuracy"))[:_MOST_GROUPS]
            more = [f"These are the weakest of {len(groups):,}."] if len(groups) > _MOST_GROUPS else []
            block = accuracy_block(weakest_first if key == "subject" or more else groups)
            blocks.append(replace(block, title=block.title + suffix, notes=more))
        else:
            lacking.append(key)
    said = f"This run has no {' and no '.join(f'{key}s' for key in lacking)}."
    return blocks + ([Block(f"By {' and '.join(lacking)}{suffix}", notes=[said])] if lacking else [])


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
    blocks += (block for name, run in runs for block in _totals(run, f" ({name})"))
    return _render(
        f"{', '.join(names[1:])} against {names[0]}",
        list(map(verdict_sentence, comparisons)),
        blocks,
        charts,
        runs,
    )


def table_page(table: Mapping[str, Any]) -> str:
    return _render("Table", [], [table_block(table)], cost_charts(table), [], tables_first=True)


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
    *,
    tables_first: bool = False,
) -> str:
    template, style, script = (_read(name) for name in ("page.html", "page.css", "page.js"))
    if runs:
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
        blocks=blocks,
        charts=charts,
        tables_first=tables_first,
        data=browser_data(runs) if runs else None,
        as_markdown=as_markdown,
        as_latex=block_as_latex,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read(name: str) -> str:
    return (_HERE / name).read_text("utf-8")
