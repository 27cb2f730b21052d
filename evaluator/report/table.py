"""The forms of `evaluator table`. Every name in one is untrusted."""

import csv
from io import StringIO
from typing import Any, NamedTuple

from evaluator.analysis.comparing.table import Average, Table, TableCell
from evaluator.analysis.json_form import as_json
from evaluator.report.document import Block, one_line
from evaluator.report.latex import latex_text, tabular
from evaluator.report.layout import MARKS, WIDTH, number
from evaluator.report.table_legend import SETTINGS, legend

_LATEX_MARKS = {"better": r"$^{\uparrow}$", "worse": r"$^{\downarrow}$", "~": r"$^{\sim}$", "": ""}
_TITLE = "Accuracy, its 95% interval and mean output tokens"


class _Texts(NamedTuple):
    """What is shown of a cell or an average."""

    accuracy: str
    interval: str = ""
    tokens: str = ""
    verdict: str = ""
    measure: str = ""
    is_best: bool = False


def table_json(table: Table) -> dict[str, Any]:
    return {**as_json(table), "legend": legend(table, best="`best`")}


def table_block(table: Table) -> Block:
    """Returns the whole table with one line for each row, for Markdown and the page."""
    texts = [_texts(table, row) for row in table.rows]
    rows = [
        (row, *(", ".join(filter(None, each[:-1])) for each in line))
        for row, line in zip(table.rows, texts, strict=True)
    ]
    bold = {(y, x) for y, line in enumerate(texts) for x, each in enumerate(line, 1) if each.is_best}
    return Block(_TITLE, ("", *_headings(table)), rows, legend(table), bold=bold)


def terminal_blocks(table: Table) -> list[Block]:
    """Each row takes two lines, and the columns that do not fit go on in another block."""
    headings = ["", *_headings(table)]
    lines: list[list[str]] = []
    for row in table.rows:
        texts = _texts(table, row)
        lines += (
            [
                row,
                *(
                    " ".join(filter(None, ("*" * t.is_best + t.accuracy, t.verdict, t.measure)))
                    for t in texts
                ),
            ],
            ["", *(f"{t.interval} {t.tokens.replace(' tokens', 't')}".strip() for t in texts)],
        )
    widths = [2 + max(map(len, column)) for column in zip(headings, *lines, strict=True)]
    groups: list[list[int]] = [[]]
    for index in range(1, len(widths)):
        if groups[-1] and sum(widths[place] for place in (0, *groups[-1], index)) > WIDTH:
            groups.append([])
        groups[-1].append(index)
    return [
        Block(
            _TITLE if group is groups[0] else "",
            [headings[index] for index in (0, *group)],
            [[line[index] for index in (0, *group)] for line in lines],
            legend(table, best="*") if group is groups[-1] else (),
        )
        for group in groups
    ]


def as_latex(table: Table) -> str:
    lines: list[list[str]] = []
    for row in table.rows:
        first, second = [latex_text(row)], [""]
        for each in _texts(table, row):
            accuracy = (
                rf"\textbf{{{latex_text(each.accuracy)}}}" if each.is_best else latex_text(each.accuracy)
            )
            first.append(f"{accuracy}{_LATEX_MARKS[each.verdict]} {latex_text(each.measure)}".strip())
            second.append(
                rf"{{\scriptsize {', '.join(filter(None, (each.interval.replace('-', '--'), each.tokens)))}}}"
            )
        lines += (first, second)
    headings = _headings(table)
    notes = legend(table, "An arrow for better or worse, or a tilde for not enough evidence,")
    return tabular("l" + "r" * len(headings), ["", *map(latex_text, headings)], lines, [f"{_TITLE}.", *notes])


def as_csv(table: Table) -> str:
    """The legend is the last column of the first row."""
    records: list[list[tuple[str, object]]] = []
    for row, average in zip(table.rows, table.averages, strict=True):
        values: list[tuple[str, object]] = [("variant", row)]
        for cell in _cells(table, row):
            values += ((f"{cell.column} {part}".rstrip(), value) for part, value in _csv_parts(cell).items())
        low, high = average.accuracy_ci95 or (None, None)
        parts = {"": average.accuracy, "of": average.columns, "low": low, "high": high}
        parts_too = {"verdict": average.test and average.test.verdict, "best": average.best}
        values += ((f"average {part}".rstrip(), value) for part, value in {**parts, **parts_too}.items())
        notes = "" if records else " ".join(legend(table, "The verdict", "best"))
        records.append([*values, ("legend", notes)])
    text = StringIO()
    lines: list[list[object]] = [
        [name for name, _ in records[0]],
        *([value for _, value in record] for record in records),
    ]
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, line) for line in lines)
    return text.getvalue().removesuffix("\n")


def _csv_parts(cell: TableCell) -> dict[str, object]:
    score, settings = cell.score, cell.settings
    low, high = score.accuracy_ci95 if score else (None, None)
    return {
        "": score and score.accuracy,
        "low": low,
        "high": high,
        "output tokens": cell.output_tokens_mean,
        "measure": score.measure if score else cell.status,
        "verdict": cell.test and cell.test.verdict,
        "best": cell.best,
        "problems": cell.problems,
        "stopped at": cell.stopped_at,
        "subset": settings and settings.subset,
        **{label.lower(): settings and text(settings) for label, text in SETTINGS.items()},
    }


def _as_text(value: object) -> object:
    """A spreadsheet would take these characters for the start of a formula."""
    if not isinstance(value, str):
        return value
    return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + one_line(value)


def _cells(table: Table, row: str) -> list[TableCell]:
    return [cell for cell in table.cells if cell.row == row]


def _measures(table: Table, column: str) -> set[str]:
    return {cell.score.measure for cell in table.cells if cell.column == column and cell.score}


def _headings(table: Table) -> list[str]:
    """A measure other than pass@1 stands in the heading if all cells share it, and else in its cell."""
    headings = []
    for column in table.columns:
        measures = _measures(table, column)
        facts = list(measures - {"pass@1"}) if len(measures) == 1 else []
        if cells := [cell for cell in table.cells if cell.column == column and cell.settings]:
            is_subset = any(cell.settings and cell.settings.subset for cell in cells)
            facts.append(f"{'subset, ' * is_subset}n = {cells[0].planned_problems or cells[0].problems:,}")
        headings.append(f"{column} ({', '.join(facts)})" if facts else column)
    return [*headings, *["average"] * (len(table.columns) > 1)]


def _texts(table: Table, row: str) -> list[_Texts]:
    """The average of one column would only repeat it."""
    texts = [
        _figures(cell, cell.score.accuracy, cell.score.accuracy_ci95)._replace(
            measure=_remarks(table, cell, cell.score.measure)
        )
        if cell.score
        else _Texts(cell.status)
        for cell in _cells(table, row)
    ]
    average = table.averages[table.rows.index(row)]
    if average.accuracy is None or average.accuracy_ci95 is None:
        last = _Texts("-")
    else:
        last = _figures(average, average.accuracy, average.accuracy_ci95)
    return [*texts, *[last] * (len(table.columns) > 1)]


def _remarks(table: Table, cell: TableCell, measure: str) -> str:
    remarks = [measure] * (len(_measures(table, cell.column)) > 1)
    return ", ".join([*remarks, *([f"stopped at {cell.stopped_at:,}"] if cell.stopped_at else [])])


def _figures(cell: TableCell | Average, accuracy: float, ends: tuple[float, float]) -> _Texts:
    return _Texts(
        f"{accuracy:.1%}",
        f"{100 * ends[0]:.1f}-{100 * ends[1]:.1f}",
        "" if cell.output_tokens_mean is None else f"{number(cell.output_tokens_mean)} tokens",
        MARKS[cell.test.verdict] if cell.test else "",
        is_best=cell.best,
    )
