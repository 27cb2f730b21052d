"""The main figure of each command, drawn by matplotlib, for a page or a paper."""

import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from evaluator.analysis.comparing.comparison import Comparisons
from evaluator.analysis.comparing.table import Table
from evaluator.analysis.report import Report
from evaluator.analysis.statistics.scores import Interval
from evaluator.report.comparison_blocks import side_names
from evaluator.report.document import one_line
from evaluator.report.paper_table import paper_names
from evaluator.report.plotting import Figure, Line2D, MaxNLocator, PercentFormatter, rc_context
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
_LONGEST_LABEL = 40
_MOST_BANDS = 2  # More intervals than this would hide each other.
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

Estimates = Mapping[str, Mapping[str, tuple[float, Interval]]]  # by series, and by label


@dataclass(frozen=True)
class Drawing:
    """A figure with a panel for each of `panels`, which each draw on their own axes."""

    title: str
    panels: Sequence[Callable[[Any], None]]

    def as_bytes(self, kind: str) -> bytes:
        across = 2 if len(self.panels) == 4 else min(3, len(self.panels))
        down = ceil(len(self.panels) / across)
        size = (5, 3) if len(self.panels) == 1 else (min(4.2 * across, 9.5), 0.4 + 2.7 * down)
        image = BytesIO()
        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # In SVG, the viewer draws the text.
            figure = Figure(figsize=size, layout="constrained")
            for number, draw in enumerate(self.panels, 1):
                axes = figure.add_subplot(down, across, number)
                draw(axes)
                for line in axes.lines:  # A marker at 0% or 100% would be cut in half.
                    line.set(clip_on=False, in_layout=False)
            figure.savefig(image, format=kind, metadata=_NO_DATE.get(kind))
        return image.getvalue()


class Curve(NamedTuple):
    """A recipe's figure at each step. One that has no steps has the single step None."""

    steps: list[int | None]
    values: list[float]
    seeds: Sequence[Sequence[float]] = ()  # by step, the value of each seed. One model has none.
    intervals: Sequence[Interval] = ()


def table_figure(table: Table) -> Drawing | None:
    """Draws the curves of a table that has steps, and else its scores. Returns None if it has no figure."""
    if not table.counted:
        return None
    if table.has_steps:
        return _curves_figure(table)
    names = paper_names(table)
    scores: dict[str, dict[str, tuple[float, Interval]]] = {name: {} for name in names.values()}
    for cell in table.cells:
        if cell.score:
            scores[names[cell.row]][cell.column] = cell.score.accuracy, cell.score.accuracy_ci95
    if len(table.columns) > 1:
        for each in table.averages:
            if each.accuracy is not None and each.accuracy_ci95:
                scores[names[each.row]]["average"] = each.accuracy, each.accuracy_ci95
    if len(table.columns) == 1:  # The rows then stand along the axis, and need no legend.
        scores = {"": {name: score for name, found in scores.items() for score in found.values()}}
    return Drawing("Scores", [partial(_scores, scores=scores)])


def comparison_figure(result: Comparisons) -> Drawing:
    """Draws the parts of the difference, and beside them the curves of pass@k if there are samples."""
    drawings = [parts_figure(result), *pass_at_k_figures(result)]
    return Drawing(drawings[0].title, [panel for drawing in drawings for panel in drawing.panels])


def parts_figure(result: Comparisons) -> Drawing:
    baseline, *runs = side_names(result)
    parts = {
        name: {"in all": (each.test.difference, each.test.difference_ci95)}
        | {
            FAILURES[part.failure].label: (part.difference, part.difference_ci95)
            for part in each.why
            if part.gained or part.lost
        }
        for name, each in zip(runs, result.comparisons, strict=True)
    }
    return Drawing("Where the difference comes from", [partial(_parts, baseline=baseline, parts=parts)])


def pass_at_k_figures(result: Comparisons) -> list[Drawing]:
    baseline, *runs = side_names(result)
    curves: dict[str, dict[int, float]] = {}
    for name, each in zip(runs, result.comparisons, strict=True):
        if each.pass_at_k:
            curves.setdefault(baseline, {}).update({at.k: at.baseline for at in each.pass_at_k})
            curves[name] = {at.k: at.run for at in each.pass_at_k}
    return [Drawing("pass@k", [partial(_pass_at_k, curves=curves)])] if curves else []


def report_figure(report: Report) -> Drawing:
    score = report.summary.score
    counts = {FAILURES[name].label: count for name, count in report.summary.failures.items() if count}
    panel = partial(_shares, counts={"right": score.correct} | counts, total=score.scored)
    return Drawing("Right outputs and failures", [panel])


def _curves_figure(table: Table) -> Drawing:
    """Draws a panel for each benchmark, and one for their average."""
    panels: dict[str, dict[str, Curve]] = {column: {} for column in table.columns}
    averages = {}
    for recipe, rows in table.recipes.items():
        for index, column in enumerate(table.columns):
            cells = [table.cells_of(row)[index] for row in rows]
            points = [
                (cell.step, cell.score.accuracy, cell.accuracies or [], cell.score.accuracy_ci95)
                for cell in cells
                if cell.score
            ]
            if points:
                panels[column][recipe] = Curve(*map(list, zip(*points, strict=True)))
        means = [
            (table.positions[each.row].step, each.accuracy, each.accuracies or [], each.accuracy_ci95)
            for each in map(table.average_of, rows)
            if each.accuracy is not None
        ]
        if means and len(table.columns) > 1:
            averages[recipe] = Curve(*map(list, zip(*means, strict=True)))
    drawn = [(title, curves) for title, curves in (*panels.items(), ("average", averages)) if curves]
    return Drawing(
        "Accuracy",
        [
            partial(draw_curves, curves=curves, order=list(table.recipes), up="accuracy", title=title)
            for title, curves in drawn
        ],
    )


def draw_curves(
    axes: Any,
    curves: Mapping[str, Curve],
    order: Sequence[str],
    up: str,
    title: str = "",
    is_share: bool = True,
) -> None:
    """Draws each mean, with its seeds as faint lines. `order` gives a name the same colour in every panel."""
    names = labels_of(order)
    handles = {}
    for name, curve in curves.items():
        colour = f"C{order.index(name)}"
        if None in curve.steps:
            handles[name] = axes.axhline(curve.values[0], color=colour, linestyle="--")
            continue
        for seed in range(max(map(len, curve.seeds), default=0)):
            own = [
                seeds[seed] if seed < len(seeds) else mean
                for seeds, mean in zip(curve.seeds, curve.values, strict=True)
            ]
            axes.plot(curve.steps, own, color=colour, alpha=0.3, linewidth=0.8)
        if curve.intervals and not any(curve.seeds) and len(curves) <= _MOST_BANDS:
            axes.fill_between(
                curve.steps, *zip(*curve.intervals, strict=True), color=colour, alpha=0.15, linewidth=0
            )
            up = "accuracy, with its 95% interval"
        [handles[name]] = axes.plot(curve.steps, curve.values, "o-", color=colour, markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(xlabel="step", ylabel=up, title=labels_of([title])[title])
    if is_share:
        low, high = axes.get_ylim()
        axes.set_ylim(max(0, low), min(1, high))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(order) > 1 and not axes.figure.legends:
        lines = [handles.get(name) or Line2D([], [], color=f"C{index}") for index, name in enumerate(order)]
        axes.figure.legend(lines, names.values(), loc="outside lower center", ncols=min(3, len(order)))


def labels_of(names: Iterable[str]) -> dict[str, str]:
    """Returns a label for each name. Long ones lose their middles, unless they would then read the same."""
    whole = {name: one_line(name).lstrip("_") for name in names}  # A legend leaves out what begins with _.
    half = _LONGEST_LABEL // 2
    short = {
        name: text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"
        for name, text in whole.items()
    }
    if len(set(short.values())) == len(short):
        return short
    return {name: textwrap.fill(text, _LONGEST_LABEL) for name, text in whole.items()}


def _intervals(axes: Any, series: Estimates) -> None:
    """Draws each series' estimates as points with their intervals, in a band for each label."""
    labels = list(dict.fromkeys(label for found in series.values() for label in found))
    names = labels_of(series)
    for index, (name, found) in enumerate(series.items()):
        places = [labels.index(label) + 0.7 * ((index + 0.5) / len(series) - 0.5) for label in found]
        # There are ten colours, so each ten series take another marker.
        colour = f"C{index}"
        marker = "os^Dv"[index // 10 % 5]
        axes.hlines(places, *([ends[side] for _, ends in found.values()] for side in (0, 1)), color=colour)
        axes.plot([value for value, _ in found.values()], places, marker, color=colour, label=names[name])
    axes.set_yticks(range(len(labels)), labels_of(labels).values())
    axes.set_ylim(max(1, len(labels)) - 0.5, -0.5)
    legend_rows = (len(series) + 1) // 2 if len(series) > 1 else 0
    height = min(40, 1 + len(labels) * (0.2 + 0.12 * len(series)) + 0.2 * legend_rows)
    is_alone = axes.get_gridspec().ncols == 1
    axes.figure.set_figheight(height if is_alone else max(height, axes.figure.get_figheight()))
    if legend_rows:
        axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)


def _scores(axes: Any, scores: Estimates) -> None:
    _intervals(axes, scores)
    axes.set(xlabel="accuracy, with its 95% interval", xlim=(0, min(1, axes.get_xlim()[1])))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _parts(axes: Any, baseline: str, parts: Estimates) -> None:
    _intervals(axes, parts)
    axes.axvline(0, color="grey", linewidth=0.8)
    names = labels_of([baseline, *parts])
    who = f"{names[next(iter(parts))]},\nin " if len(parts) == 1 else ""
    axes.set_xlabel(f"{who}points over {names[baseline]}\nwith 95% intervals")
    axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:+.3g}" if abs(value) > 1e-9 else "0")


def _pass_at_k(axes: Any, curves: Mapping[str, Mapping[int, float]]) -> None:
    names = labels_of(curves)
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), "o-", label=names[name])
    ks = sorted({k for curve in curves.values() for k in curve})
    axes.set_xscale("log", base=2)
    axes.set_xticks(ks, map(str, ks))
    _share_axis(axes, "k", "pass@k")
    axes.legend()


def _shares(axes: Any, counts: Mapping[str, float], total: int) -> None:
    bars = axes.barh(list(counts), np.array(list(counts.values())) / max(1, total), color=["C0", *["C1"] * 7])
    axes.bar_label(bars, [f"{count:,.0f}" for count in counts.values()], padding=2)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlabel("share of the outputs")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _share_axis(axes: Any, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up, ylim=(0, min(1, axes.get_ylim()[1])))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
