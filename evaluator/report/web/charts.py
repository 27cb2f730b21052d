"""The charts, drawn by matplotlib. Each is an SVG image, in which a label can be nothing but a picture."""

import re
import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evaluator.analysis.tables import per_answer
from evaluator.errors import shorten
from evaluator.report.document import one_line

_RIGHT, _WRONG = "#0072b2", "#e69f00"
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "evaluator",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "date.converter": "concise",
}
_MOST_SUBJECTS = 20

Sides = Sequence[tuple[str, Mapping[str, Any]]]  # each run's name and figures


Lines = Mapping[str, Sequence[tuple[Any, Mapping[str, Any]]]]  # by name: each step or date, and its summary


@dataclass(frozen=True)
class Measure:
    of: Callable[[Mapping[str, Any]], float | None]
    is_share: bool = False
    interval: str | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    image: str

    @property
    def file_name(self) -> str:
        return re.sub(r"[^a-z0-9]+", "-", self.title.lower()).strip("-") + ".svg"


def draw_charts(
    sides: Sides, lengths: Mapping[str, Any], grids: Mapping[str, Sequence[Mapping[str, Any]]]
) -> list[Chart]:
    """`lengths` and `grids` hold, by title, a length distribution and a table by subject and level."""
    # A run keeps its colour, also in a chart that leaves another out.
    sides = [
        (name, {**side, "colour": f"C{index}", "is_alone": len(sides) == 1})
        for index, (name, side) in enumerate(sides)
    ]
    with_curves = [(name, side) for name, side in sides if side["budget_curve"]]
    with_costs = [(name, side) for name, side in sides if side["total_tokens"] is not None]
    drawings: list[tuple[str, Callable[[Any, Any], None], Any]] = [
        ("Error categories", _categories, sides),
        ("Accuracy against token budget", _budget, with_curves),
        ("Accuracy against cost", _cost, with_costs),
        (
            "Accuracy against the number of samples",
            _samples,
            [each for each in sides if each[1].get("vote_at_k")],
        ),
        *((title, _histogram, each) for title, each in lengths.items()),
        *((title, _grid, cells) for title, cells in grids.items() if len(cells) > 1),
    ]
    return [_chart(title, draw, figures) for title, draw, figures in drawings if figures]


def series_charts(across: str, lines: Lines, measures: Mapping[str, Measure]) -> list[Chart]:
    return [_chart(title, _series, (across, lines, measure)) for title, measure in measures.items()]


def cost_charts(table: Mapping[str, Any]) -> list[Chart]:
    """Draws accuracy against cost for the average of a table's whole rows, and for each of its columns."""
    whole = [each for each in table["averages"] if each["columns"] == len(table["columns"]) > 1]
    groups = {"the average": whole} | {
        column: [cell for cell in table["cells"] if cell["column"] == column] for column in table["columns"]
    }
    known = {
        name: [cell for cell in cells if cell["output_tokens_mean"] is not None]
        for name, cells in groups.items()
    }
    return [
        _chart(f"Accuracy against cost: {name}", _points, (table["rows"], cells))
        for name, cells in known.items()
        if cells
    ]


def _points(axes: Any, figure: tuple[Sequence[str], Sequence[Mapping[str, Any]]]) -> None:
    rows, cells = figure
    points = []
    for cell in cells:
        place, colour = (cell["output_tokens_mean"], cell["accuracy"]), f"C{rows.index(cell['row'])}"
        # There are ten colours, so each ten rows take another marker.
        marker = "os^Dv"[rows.index(cell["row"]) // 10 % 5]
        points += axes.plot(*place, marker, color=colour, clip_on=False)
        if ends := cell.get("accuracy_ci95"):
            axes.vlines(place[0], *ends, color=colour, alpha=0.5)
    # Names beside the points would cover each other wherever two rows are close.
    names = [shorten(one_line(cell["row"]), 40) for cell in cells]
    axes.figure.set_figheight(3 + 0.16 * len(cells) / 2)
    axes.figure.legend(points, names, loc="outside lower center", ncols=2, fontsize=7.5)
    axes.set(xlabel="mean output tokens", ylabel="accuracy", ylim=(0, None))
    axes.set_xlim(0, 1.05 * max(1, *(cell["output_tokens_mean"] for cell in cells)))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _chart(title: str, draw: Callable[[Any, Any], None], figures: Any) -> Chart:
    image = BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(5, 3), layout="constrained")
        draw(figure.subplots(), figures)
        figure.savefig(image, format="svg", metadata={"Date": None})
    return Chart(title, "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode())


def _categories(axes: Any, sides: Sides) -> None:
    names, height = list(sides[0][1]["error_categories"]), 0.8 / len(sides)
    for index, (name, side) in enumerate(sides):
        places = [row + index * height for row in range(len(names))]
        axes.bar_label(
            axes.barh(places, list(side["error_categories"].values()), height, label=name), padding=2
        )
    axes.set_yticks([row + 0.4 - height / 2 for row in range(len(names))], names)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("problems")
    _legend(axes, sides)


def _budget(axes: Any, sides: Sides) -> None:
    for name, side in sides:
        curve = side["budget_curve"]
        budgets = [point["budget"] for point in curve]
        axes.plot(budgets, [point["accuracy"] for point in curve], "o-", color=side["colour"], label=name)
        axes.fill_between(
            budgets,
            *zip(*(point["accuracy_ci95"] for point in curve), strict=True),
            color=side["colour"],
            alpha=0.15,
            linewidth=0,
        )
        axes.set_xscale("log", base=2)
        axes.set_xticks(budgets, map(str, budgets))
    _accuracy_axis(axes, "most output tokens allowed", sides)


def _cost(axes: Any, sides: Sides) -> None:
    for name, side in sides:
        accuracy, (low, high) = side["accuracy"], side["accuracy_ci95"]
        errors = [[accuracy - low], [high - accuracy]]
        axes.errorbar(
            per_answer(side, "total_tokens"),
            accuracy,
            errors,
            fmt="o",
            capsize=3,
            color=side["colour"],
            label=name,
        )
        if curve := side["cost_curve"]:  # the same run, with less
            costs = [each["total_tokens"] / side["problems"] for each in curve]
            axes.plot(costs, [each["accuracy"] for each in curve], ".:", color=side["colour"])
    axes.set_xlim(left=0)
    _accuracy_axis(axes, "input and output tokens for each answer", sides)


def _samples(axes: Any, sides: Sides) -> None:
    for _, side in sides:
        for key, label, style in (
            ("vote_at_k", "vote of the first k", "o-"),
            ("pass_at_k", "pass@k (oracle)", ".:"),
        ):
            axes.plot(list(map(int, side[key])), list(side[key].values()), style, label=label)
    axes.set(xlabel="k", ylabel="accuracy", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


def _series(axes: Any, figure: tuple[str, Lines, Measure]) -> None:
    across, lines, measure = figure
    for name, points in lines.items():
        places, values = [place for place, _ in points], [measure.of(summary) for _, summary in points]
        axes.plot(places, values, marker="o", label=name)
        if measure.interval:
            axes.fill_between(
                places, *zip(*(each[measure.interval] for _, each in points), strict=True), alpha=0.15
            )
    axes.set(xlabel=across, ylim=(0, None))
    if measure.is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(lines) > 1:
        axes.legend()


def _accuracy_axis(axes: Any, label: str, sides: Sides) -> None:
    axes.set(xlabel=label, ylabel="accuracy, with Wilson 95%", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(axes, sides)


def _legend(axes: Any, sides: Sides) -> None:
    if not sides[0][1]["is_alone"]:
        axes.legend()


def _histogram(axes: Any, lengths: Mapping[str, Any]) -> None:
    ends, right, wrong = ([each[key] for each in lengths["histogram"]] for key in ("up_to", "right", "wrong"))
    style = {"width": -ends[0], "align": "edge", "edgecolor": "white"}
    axes.bar(ends, right, color=_RIGHT, label="right", **style)
    axes.bar(ends, wrong, bottom=right, color=_WRONG, label="wrong", **style)
    axes.set(xlabel="tokens", ylabel="problems", xticks=[0, *ends])
    axes.legend()


def _grid(axes: Any, cells: Sequence[Mapping[str, Any]]) -> None:
    subjects = list(dict.fromkeys(cell["subject"] for cell in cells))[:_MOST_SUBJECTS]
    levels = sorted({cell["level"] for cell in cells}, key=lambda level: (level is None, level or 0))[
        :_MOST_SUBJECTS
    ]
    tallies: dict[tuple[int, int], tuple[int, int]] = {}
    for cell in cells:
        for place in product(_places(cell["subject"], subjects), _places(cell["level"], levels)):
            right, count = tallies.get(place, (0, 0))
            tallies[place] = right + cell["correct"], count + cell["problems"]
    shades = np.full((len(subjects) + 1, len(levels) + 1), np.nan)
    for (row, column), (right, count) in tallies.items():
        shades[row, column] = right / count
        weight = "bold" if row == len(subjects) or column == len(levels) else "normal"
        axes.text(column, row, f"{right}/{count}", ha="center", va="center", fontsize=7.5, fontweight=weight)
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
