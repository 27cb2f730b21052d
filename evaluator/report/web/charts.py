"""A page's further charts. Each is an SVG image, in which a label can be nothing but a picture."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from evaluator.analysis.breakdowns import Breakdown, Lengths
from evaluator.analysis.comparing.comparison import Side
from evaluator.analysis.comparing.table import Table
from evaluator.analysis.report import Report
from evaluator.analysis.statistics.scores import Interval
from evaluator.analysis.summary import Summary, summarise_contender
from evaluator.errors import shorten
from evaluator.report.document import one_line
from evaluator.report.figures import Curve, Drawing, draw_curves, labels_of
from evaluator.report.layout import amount
from evaluator.report.plotting import LinearSegmentedColormap, MaxNLocator, PercentFormatter
from evaluator.report.series import SeriesPoint
from evaluator.report.verdict import FAILURES

_RIGHT = "#0072b2"
_WRONG = "#e69f00"
_MOST_SUBJECTS = 20

Lines = Mapping[str, Sequence[tuple[Any, SeriesPoint]]]  # by name: each step or date, and its figures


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
