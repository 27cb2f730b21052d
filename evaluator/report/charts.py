"""The figures, drawn by matplotlib. In a page each is an SVG image, so that a label can be nothing but a picture."""

import re
import textwrap
import warnings
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from io import BytesIO
from itertools import product
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from evaluator.analysis.breakdowns import Breakdown, Lengths
from evaluator.analysis.comparing.comparison import Comparisons, Side
from evaluator.analysis.comparing.table import Table
from evaluator.analysis.report import Report
from evaluator.analysis.statistics.scores import Interval
from evaluator.analysis.summary import Summary, summarise_contender
from evaluator.errors import shorten
from evaluator.report.comparison_blocks import side_names
from evaluator.report.document import amount, one_line
from evaluator.report.paper_table import paper_names
from evaluator.report.plotting import (
    Figure,
    Line2D,
    LinearSegmentedColormap,
    MaxNLocator,
    PercentFormatter,
    rc_context,
)
from evaluator.report.series import SeriesPoint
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
_RIGHT = "#0072b2"
_WRONG = "#e69f00"
_MOST_SUBJECTS = 20

Lines = Mapping[str, Sequence[tuple[Any, SeriesPoint]]]  # by name: each step or date, and its figures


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


class Drawn(NamedTuple):
    """A run to draw. It keeps its colour in a chart that leaves another run out. A run that is alone has no name."""

    name: str | None
    colour: str
    summary: Summary
    figures: Report | Side


@dataclass(frozen=True)
class Measure:
    of: Callable[[SeriesPoint], float | None]
    is_share: bool = False
    has_interval: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    image: str

    def file_name(self, subject: str) -> str:
        return re.sub(r"[^\w@]+", "-", f"{subject} {self.title.lower()}").strip("-")[:200] + ".svg"


def draw_charts(
    runs: Mapping[str, Report | Side],
    lengths: Mapping[str, Lengths | None],
    grids: Mapping[str, Sequence[Breakdown]],
) -> list[Chart]:
    """Draws the charts of some runs. `lengths` and `grids` hold distributions and tables, by title."""
    labels = labels_of(runs)
    drawn = [
        Drawn(labels[name] if len(runs) > 1 else None, f"C{index}", figures.summary, figures)
        for index, (name, figures) in enumerate(runs.items())
    ]
    votes = next((each for each in runs.values() if isinstance(each, Report) and each.vote_at_k), None)
    drawings: list[tuple[str, Callable[[Any, Any], None], Any]] = [
        ("Accuracy against token budget", _budget, [run for run in drawn if run.figures.budget_curve]),
        ("Accuracy against cost", _cost, [run for run in drawn if run.summary.total_tokens is not None]),
        ("Accuracy against the number of samples", _samples, votes),
        *((title, _histogram, each) for title, each in lengths.items()),
        *((title, _grid, cells) for title, cells in grids.items() if len(cells) > 1),
    ]
    return [_chart(title, draw, figures) for title, draw, figures in drawings if figures]


def series_charts(across: str, lines: Lines, measures: Mapping[str, Measure]) -> list[Chart]:
    return [
        _chart(title, _series, (across, lines, measure))
        for title, measure in measures.items()
        if any(measure.of(point) is not None for points in lines.values() for _, point in points)
    ]


def step_charts(table: Table) -> list[Chart]:
    """Draws over the steps each recipe's failures, and the format and length of its outputs, in all its columns."""
    summaries = {
        recipe: {
            table.positions[row].step: summarise_contender(table.contender(row))
            for row in rows
            if table.average_of(row).accuracy is not None
        }
        for recipe, rows in table.recipes.items()
    }
    formats = {}
    lengths = {}
    charts = []
    for recipe, by_step in summaries.items():
        steps = list(by_step)
        found = by_step.values()
        if not steps:
            continue
        formats[recipe] = Curve(steps, [each.strict_format_valid / each.score.scored for each in found])
        if all(each.output_tokens_mean is not None for each in found):
            lengths[recipe] = Curve(steps, [each.output_tokens_mean or 0 for each in found])
        failures = {
            failure.label: Curve(steps, [each.failures[name] / each.score.scored for each in found])
            for name, failure in FAILURES.items()
            if any(each.failures[name] for each in found)
        }
        if failures and len(steps) > 1:
            title = f"Failures of {recipe}" if len(summaries) > 1 else "Failures"
            up = (
                "share of the outputs"
                if len(failures) > 1
                else f"share of the outputs: {next(iter(failures))}"
            )
            charts.append(
                Drawing(title, [partial(draw_curves, curves=failures, order=list(failures), up=up)])
            )
    over_steps = partial(draw_curves, order=list(summaries))
    if formats:
        charts.append(
            Drawing("Strict format", [partial(over_steps, curves=formats, up="share of the outputs")])
        )
    if lengths:
        charts.append(
            Drawing("Mean output length", [partial(over_steps, curves=lengths, up="tokens", is_share=False)])
        )
    return list(map(as_chart, charts))


def cost_charts(table: Table) -> list[Chart]:
    """Draws accuracy against cost for the average of a table's rows, and for each of its columns."""
    groups: dict[str, list[tuple[str, float, float, Interval]]] = defaultdict(list)
    if len(table.columns) > 1:
        for each in table.averages:
            if each.accuracy is not None and each.accuracy_ci95 and each.output_tokens_mean is not None:
                groups["the average"].append(
                    (each.row, each.output_tokens_mean, each.accuracy, each.accuracy_ci95)
                )
    for cell in table.cells:
        if cell.score and cell.output_tokens_mean is not None:
            groups[cell.column].append(
                (cell.row, cell.output_tokens_mean, cell.score.accuracy, cell.score.accuracy_ci95)
            )
    return [
        _chart(f"Accuracy against cost: {name}", _points, (table.rows, cells))
        for name, cells in groups.items()
    ]


def _points(axes: Any, figure: tuple[Sequence[str], Sequence[tuple[str, float, float, Interval]]]) -> None:
    rows, cells = figure
    points = []
    for row, tokens, accuracy, ends in cells:
        # There are ten colours, so each ten rows take another marker.
        colour = f"C{rows.index(row)}"
        marker = "os^Dv"[rows.index(row) // 10 % 5]
        points += axes.plot(tokens, accuracy, marker, color=colour, clip_on=False)
        axes.vlines(tokens, *ends, color=colour, alpha=0.5)
    # Names beside the points would cover each other wherever two rows are close.
    names = labels_of(row for row, *_ in cells).values()
    axes.figure.set_figheight(3 + 0.16 * len(cells) / 2)
    axes.figure.legend(points, names, loc="outside lower center", ncols=2, fontsize=7.5)
    axes.set(xlabel="mean output tokens", ylabel="accuracy", ylim=(0, None))
    axes.set_xlim(0, 1.05 * max(1, *(tokens for _, tokens, *_ in cells)))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def as_chart(drawing: Drawing) -> Chart:
    return Chart(drawing.title, "data:image/svg+xml;base64," + b64encode(drawing.as_bytes("svg")).decode())


def _chart(title: str, draw: Callable[[Any, Any], None], figures: Any) -> Chart:
    return as_chart(Drawing(title, [lambda axes: draw(axes, figures)]))


def _budget(axes: Any, runs: Sequence[Drawn]) -> None:
    for run in runs:
        curve = run.figures.budget_curve or []
        budgets = [point.budget for point in curve]
        ends = [point.score.accuracy_ci95 for point in curve]
        axes.plot(budgets, [point.score.accuracy for point in curve], "o-", color=run.colour, label=run.name)
        axes.fill_between(budgets, *zip(*ends, strict=True), color=run.colour, alpha=0.15, linewidth=0)
        axes.set_xscale("log", base=2)
        axes.set_xticks(budgets, map(str, budgets))
    _accuracy_axis(axes, "most output tokens allowed", runs)


def _cost(axes: Any, runs: Sequence[Drawn]) -> None:
    for name, colour, summary, figures in runs:
        accuracy = summary.score.accuracy
        (low, high) = summary.score.accuracy_ci95
        cost = summary.per_answer(summary.total_tokens)
        errors = [[accuracy - low], [high - accuracy]]
        axes.errorbar(cost, accuracy, errors, fmt="o", capsize=3, color=colour, label=name)
        if curve := figures.cost_curve:  # the same run, with less
            costs = [(point.total_tokens or 0) / summary.score.problems for point in curve]
            axes.plot(costs, [point.score.accuracy for point in curve], ".:", color=colour)
    axes.set_xlim(left=0)
    _accuracy_axis(axes, "input and output tokens for each answer", runs)


def _samples(axes: Any, report: Report) -> None:
    chosen = report.vote_at_k
    label = "vote of k"
    if report.summary.method.selects:  # The curve is that of the run's own method, and ends at its score.
        chosen = {point.value or 0: point.score.accuracy for point in report.cost_curve or ()}
        label = f"{report.summary.strategy} of k"
    curves = (chosen, label, "o-"), (report.summary.pass_at_k, "pass@k (oracle)", ".:")
    for curve, label, style in curves:
        axes.plot(*zip(*(curve or {}).items(), strict=True), style, label=label)
    axes.set(xlabel="k", ylabel="accuracy", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


def _series(axes: Any, figure: tuple[str, Lines, Measure]) -> None:
    across, lines, measure = figure
    for name, points in lines.items():
        places = [place for place, _ in points]
        axes.plot(places, [measure.of(point) for _, point in points], marker="o", label=name)
        if measure.has_interval:
            axes.fill_between(
                places, *zip(*(point.accuracy_ci95 for _, point in points), strict=True), alpha=0.15
            )
    axes.set(xlabel=across, ylim=(0, None))
    if measure.is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(lines) > 1:
        axes.legend()


def _accuracy_axis(axes: Any, label: str, runs: Sequence[Drawn]) -> None:
    axes.set(xlabel=label, ylabel="accuracy, with its 95% interval", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(axes, runs)


def _legend(axes: Any, runs: Sequence[Drawn]) -> None:
    if runs[0].name:
        axes.legend()


def _histogram(axes: Any, lengths: Lengths) -> None:
    ends, right, wrong = zip(*map(astuple, lengths.histogram), strict=True)
    style = {"width": -ends[0], "align": "edge", "edgecolor": "white"}
    axes.bar(ends, right, color=_RIGHT, label="right", **style)
    axes.bar(ends, wrong, bottom=right, color=_WRONG, label="wrong", **style)
    axes.set(xlabel="tokens", ylabel="answers", xticks=[0, *ends])
    axes.legend()


def _grid(axes: Any, cells: Sequence[Breakdown]) -> None:
    subjects = list(dict.fromkeys(cell.labels["subject"] for cell in cells))[:_MOST_SUBJECTS]
    levels = sorted({cell.labels["level"] for cell in cells}, key=lambda level: (level is None, level or 0))
    levels = levels[:_MOST_SUBJECTS]
    tallies: dict[tuple[int, int], tuple[float, int]] = {}
    for cell in cells:
        for place in product(
            _places(cell.labels["subject"], subjects), _places(cell.labels["level"], levels)
        ):
            right, count = tallies.get(place, (0, 0))
            tallies[place] = right + cell.score.accuracy * cell.score.problems, count + cell.score.problems
    shades = np.full((len(subjects) + 1, len(levels) + 1), np.nan)
    for (row, column), (right, count) in tallies.items():
        shades[row, column] = right / count
        weight = "bold" if row == len(subjects) or column == len(levels) else "normal"
        text = f"{amount(round(right, 1))}/{count}"
        axes.text(column, row, text, ha="center", va="center", fontsize=7.5, fontweight=weight)
    # None right is a colour of its own, and only a cell with no problems is white.
    colours = LinearSegmentedColormap.from_list("accuracy", ["#f3c46b", "#e6e8ec", "#7db8dd"])
    edges = (np.arange(size + 1) - 0.5 for size in shades.shape[::-1])
    axes.pcolormesh(*edges, shades, cmap=colours, vmin=0, vmax=1, edgecolors="white")
    axes.invert_yaxis()
    axes.set_xticks(
        range(len(levels) + 1), [*("?" if level is None else str(level) for level in levels), "all"]
    )
    axes.set_yticks(
        range(len(subjects) + 1),
        [*(shorten(one_line(subject or "unknown"), 24) for subject in subjects), "all"],
    )
    axes.set_xlabel("level")


def _places(label: object, shown: Sequence[object]) -> list[int]:
    """Returns the label's place and that of the total, in which a label that is not shown still counts."""
    return [shown.index(label), len(shown)] if label in shown else [len(shown)]
