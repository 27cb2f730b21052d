"""The main figure of each command, drawn by matplotlib, for a page or a paper."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evaluator.analysis.comparing.comparison import Comparisons
from evaluator.analysis.comparing.steps import Step
from evaluator.analysis.comparing.table import Table
from evaluator.analysis.report import Report
from evaluator.analysis.statistics.scores import Interval
from evaluator.errors import shorten
from evaluator.report.comparison_blocks import run_names
from evaluator.report.document import one_line
from evaluator.report.table import paper_names
from evaluator.report.verdict import FAILURES

_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "evaluator",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "savefig.dpi": 200,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "date.converter": "concise",
}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

Estimates = Mapping[str, Mapping[str, tuple[float, Interval]]]  # by series, and by label


@dataclass(frozen=True)
class Drawing:
    title: str
    draw: Callable[[Any, Any], None]
    figures: Any

    def as_bytes(self, kind: str) -> bytes:
        image = BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # In SVG, the viewer draws the text.
            figure = Figure(figsize=(5, 3), layout="constrained")
            self.draw(axes := figure.subplots(), self.figures)
            for line in axes.lines:  # A marker at 0% or 100% would be cut in half.
                line.set(clip_on=False, in_layout=False)
            figure.savefig(image, format=kind, metadata=_NO_DATE.get(kind))
        return image.getvalue()


def table_figure(table: Table) -> Drawing:
    names = paper_names(table)
    scores: dict[str, dict[str, tuple[float, Interval]]] = {name: {} for name in names.values()}
    for cell in table.cells:
        if cell.score:
            scores[names[cell.row]][cell.column] = cell.score.accuracy, cell.score.accuracy_ci95
    for each in table.averages if len(table.columns) > 1 else ():
        if each.accuracy is not None and each.accuracy_ci95:
            scores[names[each.row]]["average"] = each.accuracy, each.accuracy_ci95
    if len(table.columns) == 1:  # The rows then stand along the axis, and need no legend.
        scores = {"": {name: score for name, found in scores.items() for score in found.values()}}
    return Drawing("Scores", _scores, scores)


def comparison_figure(result: Comparisons) -> Drawing:
    baseline, *runs = run_names(result)
    parts = {
        name: {"in all": (each.test.difference, each.test.difference_ci95)}
        | {
            FAILURES[part.failure].label: (part.difference, part.difference_ci95)
            for part in each.why or ()
            if any(side.summary.failures[part.failure] for side in each.sides.values())
        }
        for name, each in zip(runs, result.comparisons, strict=True)
    }
    return Drawing("Where the difference comes from", _parts, (baseline, parts))


def pass_at_k_figures(result: Comparisons) -> list[Drawing]:
    baseline, *runs = run_names(result)
    curves: dict[str, dict[int, float]] = {}
    for name, each in zip(runs, result.comparisons, strict=True):
        if each.pass_at_k:
            curves.setdefault(baseline, {}).update({at.k: at.baseline for at in each.pass_at_k})
            curves[name] = {at.k: at.run for at in each.pass_at_k}
    return [Drawing("pass@k", _pass_at_k, curves)] if curves else []


def report_figure(report: Report) -> Drawing:
    score = report.summary.score
    counts = {FAILURES[name].label: count for name, count in report.summary.failures.items() if count}
    return Drawing("Right outputs and failures", _shares, ({"right": score.correct} | counts, score.scored))


def steps_figure(series: Mapping[str, Sequence[Step]]) -> Drawing:
    return Drawing("Accuracy", _accuracy_by_step, series)


def failure_figures(series: Mapping[str, Sequence[Step]]) -> list[Drawing]:
    return [
        Drawing("Failures" + f" of {name}" * (len(series) > 1), _failures_by_step, steps)
        for name, steps in series.items()
    ]


def _label(text: str) -> str:
    """matplotlib leaves out of a legend what begins with an underscore."""
    return shorten(one_line(text), 40).lstrip("_")


def _intervals(axes: Any, series: Estimates) -> None:
    """Draws each series' estimates as points with their intervals, in a band for each label."""
    labels = list(dict.fromkeys(label for found in series.values() for label in found))
    for index, (name, found) in enumerate(series.items()):
        places = [labels.index(label) + 0.7 * ((index + 0.5) / len(series) - 0.5) for label in found]
        # There are ten colours, so each ten series take another marker.
        colour, marker = f"C{index}", "os^Dv"[index // 10 % 5]
        axes.hlines(places, *([ends[side] for _, ends in found.values()] for side in (0, 1)), color=colour)
        axes.plot([value for value, _ in found.values()], places, marker, color=colour, label=_label(name))
    axes.set_yticks(range(len(labels)), map(_label, labels))
    axes.set_ylim(max(1, len(labels)) - 0.5, -0.5)
    legend_rows = (len(series) + 1) // 2 if len(series) > 1 else 0
    axes.figure.set_figheight(min(40, 1 + len(labels) * (0.2 + 0.12 * len(series)) + 0.2 * legend_rows))
    if legend_rows:
        axes.figure.legend(loc="outside lower center", ncols=2)


def _scores(axes: Any, scores: Estimates) -> None:
    _intervals(axes, scores)
    axes.set(xlabel="accuracy, with its 95% interval", xlim=(0, min(1, axes.get_xlim()[1])))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _parts(axes: Any, figure: tuple[str, Estimates]) -> None:
    baseline, parts = figure
    _intervals(axes, parts)
    axes.axvline(0, color="grey", linewidth=0.8)
    who = f"{_label(next(iter(parts)))}, in " if len(parts) == 1 else ""
    axes.set_xlabel(f"{who}points over {_label(baseline)}\nwith 95% intervals")
    axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:+.3g}" if abs(value) > 1e-9 else "0")


def _pass_at_k(axes: Any, curves: Mapping[str, Mapping[int, float]]) -> None:
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), "o-", label=_label(name))
    ks = sorted({k for curve in curves.values() for k in curve})
    axes.set_xscale("log", base=2)
    axes.set_xticks(ks, map(str, ks))
    _share_axis(axes, "k", "pass@k")
    axes.legend()


def _shares(axes: Any, figure: tuple[Mapping[str, float], int]) -> None:
    counts, total = figure
    bars = axes.barh(list(counts), np.array(list(counts.values())) / max(1, total), color=["C0", *["C1"] * 7])
    axes.bar_label(bars, [f"{count:,.0f}" for count in counts.values()], padding=2)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlabel("share of the outputs")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _accuracy_by_step(axes: Any, series: Mapping[str, Sequence[Step]]) -> None:
    for name, steps in series.items():
        places, scores = (
            [step.summary.checkpoint_step for step in steps],
            [step.summary.score for step in steps],
        )
        axes.plot(places, [score.accuracy for score in scores], "o-", label=_label(name))
        axes.fill_between(places, *zip(*(score.accuracy_ci95 for score in scores), strict=True), alpha=0.15)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _share_axis(axes, "step", "accuracy, with its 95% interval")
    if len(series) > 1:
        axes.legend()


def _failures_by_step(axes: Any, steps: Sequence[Step]) -> None:
    for index, (name, failure) in enumerate(FAILURES.items()):
        if any(shares := [step.summary.failures[name] / step.summary.score.scored for step in steps]):
            places = [step.summary.checkpoint_step for step in steps]
            axes.plot(places, shares, "o-", color=f"C{index}", label=failure.label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _share_axis(axes, "step", "share of the outputs")
    if axes.lines:
        axes.figure.legend(loc="outside right upper")


def _share_axis(axes: Any, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up, ylim=(0, min(1, axes.get_ylim()[1])))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
