"""A table for a paper, in LaTeX or Markdown: one line for each row. Every name in one is untrusted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from evaluator.analysis.comparing.table import Average, Table, TableCell
from evaluator.report.document import Block
from evaluator.report.latex import latex_text, tabular
from evaluator.report.table import fitting_groups, headings_of
from evaluator.report.table_legend import legend

_MARKS = {"better": "↑", "worse": "↓", "not_enough_evidence": "~"}
_LATEX_MARKS = {"↑": r"$^{\uparrow}$", "↓": r"$^{\downarrow}$", "~": r"$^{\sim}$", "": ""}
_ARTICLE_POINTS = 345
_COLUMN_GAP = 4
# In each of LaTeX's sizes, about how many points a letter takes, and a whole figure with its spread and mark.
_SIZES = {"footnotesize": (4.6, 41), "scriptsize": (4.3, 39), "tiny": (3.6, 36)}


class _Figure(NamedTuple):
    score: str
    spread: str = ""
    mark: str = ""
    is_best: bool = False


def paper_names(table: Table) -> dict[str, str]:
    """Names each row after its model, if that has a name and no other row has it. A folder's name says little."""
    models: dict[str, set[str | None]] = {row: set() for row in table.rows}
    for (row, _), cell in table.counted.items():
        run = cell.runs[0]
        model = run.contract.get("model", {})
        name = run.record.model_id
        is_own = cell.seeds or cell.step or "adapter" in model or "weights" in model
        models[row].add(None if is_own or not name or Path(name).is_absolute() else name.rpartition("/")[2])
    counts = Counter(name for names in models.values() for name in names)
    return {
        row: name if len(names) == 1 and (name := next(iter(names))) and counts[name] == 1 else row
        for row, names in models.items()
    }


def paper_block(table: Table) -> Block:
    names = paper_names(table)
    figures = [_figures(table, row) for row in table.rows]
    rows = [
        (
            names[row],
            *(
                " ".join(filter(None, (each.score, each.spread and f"± {each.spread}", each.mark)))
                for each in line
            ),
        )
        for row, line in zip(table.rows, figures, strict=True)
    ]
    bold = {(y, x) for y, line in enumerate(figures) for x, each in enumerate(line, 1) if each.is_best}
    notes = _notes(table, names, "↑ for better, ↓ for worse, or ~ for not enough evidence,")
    return Block("", ("", *headings_of(table)), rows, [" ".join(notes)], bold=bold)


def as_latex(table: Table) -> str:
    """Takes the largest size in which the table fits an article. Only columns that fit in none go on below."""
    names = paper_names(table)
    head = [heading.rstrip(")").replace(" (", ", ", 1).split(", ") for heading in ("", *headings_of(table))]
    letters = [max(map(len, names.values())), *(max(map(len, lines)) for lines in head[1:])]
    size = ""
    groups = list[list[int]]()
    for size, (letter, figure) in _SIZES.items():  # noqa: B007 - The last one that was tried is used.
        widths = [letter * letters[0], *(max(letter * count, figure) for count in letters[1:])]
        groups = fitting_groups([width + _COLUMN_GAP for width in widths], _ARTICLE_POINTS)
        if len(groups) == 1:
            break
    lines = [[latex_text(names[row]), *map(_as_latex, _figures(table, row))] for row in table.rows]
    notes = _notes(table, names, "An arrow for better or worse, or a tilde for not enough evidence,")
    parts = (
        tabular(
            "l" + "r" * len(group),
            [_stacked(head[index]) for index in (0, *group)],
            [[line[index] for index in (0, *group)] for line in lines],
            notes if group is groups[-1] else [],
        )
        for group in groups
    )
    return "\n".join(
        [rf"{{\{size}\setlength{{\tabcolsep}}{{2pt}}\setlength{{\parindent}}{{0pt}}", *parts, "}"]
    )


def _as_latex(figure: _Figure) -> str:
    score = rf"\textbf{{{figure.score}}}" if figure.is_best else figure.score
    return score + (rf"{{\tiny$\pm${figure.spread}}}" if figure.spread else "") + _LATEX_MARKS[figure.mark]


def _stacked(lines: Sequence[str]) -> str:
    """Puts what a heading says of its column, such as the number of problems, under its name."""
    first, *rest = map(latex_text, lines)
    below = "".join(rf"\\{{\tiny {line}}}" for line in rest)
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{{{first}}}{below}\end{{tabular}}" if rest else first


def _figures(table: Table, row: str) -> list[_Figure]:
    figures = [
        _figure(cell, cell.score.accuracy, cell.score.accuracy_ci95) if cell.score else _Figure(cell.status)
        for cell in table.cells_of(row)
    ]
    if len(table.columns) > 1:
        average = table.average_of(row)
        if average.accuracy is not None and average.accuracy_ci95:
            figures.append(_figure(average, average.accuracy, average.accuracy_ci95))
        else:
            figures.append(_Figure("-"))
    return figures


def _figure(cell: TableCell | Average, accuracy: float, ends: tuple[float, float]) -> _Figure:
    spread = (ends[1] - ends[0]) / 2 if cell.accuracy_sd is None else cell.accuracy_sd
    mark = _MARKS[cell.test.verdict] if cell.test else ""
    return _Figure(f"{100 * accuracy:.1f}", f"{100 * spread:.1f}", mark, cell.best)


def _notes(table: Table, names: Mapping[str, str], marks: str) -> list[str]:
    """Says in the legend what a line has no room for."""
    scored = [cell for cell in table.cells if cell.score]
    spreads: dict[str, dict[str, None]] = {}
    for cell in scored:
        kind = (
            f"the standard deviation over {len(cell.seeds)} seeds" if cell.seeds else "half the 95% interval"
        )
        name = table.positions[cell.row].recipe if cell.seeds else names[cell.row]
        spreads.setdefault(kind, {})[name] = None
    kinds = [f"{kind} ({', '.join(rows)})" if len(spreads) > 1 else kind for kind, rows in spreads.items()]
    notes = [f"Accuracy in per cent, with {' or '.join(kinds)}."] if kinds else []
    for cell in scored:
        measures = {each.score.measure for each in scored if each.score and each.column == cell.column}
        if cell.score and len(measures) > 1 and cell.score.measure != "pass@1":
            notes.append(f"{names[cell.row]} on {cell.column} is {cell.score.measure}.")
        if cell.stopped_at:
            notes.append(f"{names[cell.row]} on {cell.column} stopped at {cell.stopped_at:,}.")
    return [*notes, *legend(table, marks, baseline=names[table.baseline])]
