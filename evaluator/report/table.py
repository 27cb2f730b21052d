"""The forms of `evaluator table`. Every name in one is untrusted."""

import csv
from collections.abc import Sequence
from io import StringIO
from typing import Any, NamedTuple

from evaluator.analysis.comparing.table import Average, Table, TableCell
from evaluator.analysis.json_form import as_json
from evaluator.report.document import MARKS, WIDTH, Block, number, one_line
from evaluator.report.table_legend import SETTINGS, legend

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
    """Returns the whole table with one line for each row. Each figure links to the problems that it counts."""
    texts = [_texts(table, row) for row in table.rows]
    rows = [
        (row, *(", ".join(filter(None, each[:-1])) for each in line))
        for row, line in zip(table.rows, texts, strict=True)
    ]
    bold = {(y, x) for y, line in enumerate(texts) for x, each in enumerate(line, 1) if each.is_best}
    links = {
        (table.rows.index(row), table.columns.index(column) + 1): {"of": cell_address(table, row, column)}
        for row, column in table.counted
    }
    return Block(_TITLE, ("", *headings_of(table)), rows, legend(table), bold=bold, links=links)


def cell_address(table: Table, row: str, column: str) -> str:
    """Names a cell in the address of a page: by its run's folder, if it is one model."""
    run = table.counted[row, column].run
    return run.folder.path.name if run else f"{row} on {column}"


def seeds_block(table: Table) -> Block:
    """Returns a line for each seed of each row. Each figure links to that seed's outputs."""
    rows: list[list[str]] = []
    links = {}
    for row in table.rows:
        cells = table.cells_of(row)
        average = table.average_of(row)
        for seed in dict.fromkeys(seed for cell in cells for seed in cell.seeds or ()):
            line = [row, seed]
            for cell in cells:
                scores = dict(zip(cell.seeds or (), cell.accuracies or (), strict=True))
                if seed in scores:
                    links[len(rows), len(line)] = {"of": cell_address(table, row, cell.column), "seed": seed}
                line.append(f"{scores[seed]:.1%}" if seed in scores else "-")
            if len(cells) > 1:
                means = dict(zip(cells[0].seeds or (), average.accuracies or (), strict=False))
                line.append(f"{means[seed]:.1%}" if seed in means else "-")
            rows.append(line)
    headings = ["", "seed", *table.columns, *(["average"] if len(table.columns) > 1 else [])]
    return Block("Each seed's score", headings, rows, text_columns=2, links=links, is_empty=not rows)


def fitting_groups(widths: Sequence[float], room: float) -> list[list[int]]:
    """Splits the columns after the first into groups, each of which fits beside the first."""
    groups: list[list[int]] = [[]]
    for index in range(1, len(widths)):
        if groups[-1] and sum(widths[place] for place in (0, *groups[-1], index)) > room:
            groups.append([])
        groups[-1].append(index)
    return groups


def terminal_blocks(table: Table) -> list[Block]:
    """Returns a table with two lines for each row. Columns that do not fit go on in another block."""
    headings = ["", *headings_of(table)]
    lines: list[list[str]] = []
    for row in table.rows:
        texts = _texts(table, row)
        lines += (
            [
                row,
                *(
                    " ".join(
                        filter(None, (f"*{t.accuracy}" if t.is_best else t.accuracy, t.verdict, t.measure))
                    )
                    for t in texts
                ),
            ],
            ["", *(", ".join(filter(None, (t.interval, t.tokens))) for t in texts)],
        )
    widths = [2 + max(map(len, column)) for column in zip(headings, *lines, strict=True)]
    groups = fitting_groups(widths, WIDTH)
    return [
        Block(
            _TITLE if group is groups[0] else "",
            [headings[index] for index in (0, *group)],
            [[line[index] for index in (0, *group)] for line in lines],
            legend(table, best="*") if group is groups[-1] else (),
        )
        for group in groups
    ]


def as_csv(table: Table) -> str:
    """Returns a table as CSV, with the legend in the last column of the first row."""
    records: list[list[tuple[str, object]]] = []
    for row, average in zip(table.rows, table.averages, strict=True):
        values: list[tuple[str, object]] = [("variant", row)]
        for cell in table.cells_of(row):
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
    score = cell.score
    settings = cell.settings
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
        "seeds": cell.accuracies and len(cell.accuracies),
        "SD over seeds": cell.accuracy_sd,
        "stopped at": cell.stopped_at,
        "subset": settings and settings.subset,
        **{label.lower(): settings and text(settings) for label, text in SETTINGS.items()},
    }


def _as_text(value: object) -> object:
    """Returns a value that a spreadsheet cannot take for a formula."""
    # A spreadsheet would take these characters for the start of a formula.
    if not isinstance(value, str):
        return value
    return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + one_line(value)


def _measures(table: Table, column: str) -> set[str]:
    return {cell.score.measure for cell in table.cells if cell.column == column and cell.score}


def headings_of(table: Table) -> list[str]:
    """Returns the heading of each column.

    A measure other than pass@1 stands in the heading if all cells share it, and else in its cell.
    """
    headings = []
    for column in table.columns:
        measures = _measures(table, column)
        facts = list(measures - {"pass@1"}) if len(measures) == 1 else []
        if cells := [cell for cell in table.cells if cell.column == column and cell.settings]:
            is_subset = any(cell.settings and cell.settings.subset for cell in cells)
            if is_subset:
                facts.append("subset")
            facts.append(f"n = {cells[0].planned_problems or cells[0].problems:,}")
        headings.append(f"{column} ({', '.join(facts)})" if facts else column)
    return [*headings, *["average"] * (len(table.columns) > 1)]


def _texts(table: Table, row: str) -> list[_Texts]:
    """Returns the texts of a row's cells, and of its average if it has several."""
    # The average of one column would only repeat it.
    texts = [
        _figures(cell, cell.score.accuracy, cell.score.accuracy_ci95)._replace(
            measure=_remarks(table, cell, cell.score.measure)
        )
        if cell.score
        else _Texts(cell.status)
        for cell in table.cells_of(row)
    ]
    average = table.average_of(row)
    if average.accuracy is None or average.accuracy_ci95 is None:
        last = _Texts("-")
    else:
        last = _figures(average, average.accuracy, average.accuracy_ci95)
    return [*texts, *[last] * (len(table.columns) > 1)]


def _remarks(table: Table, cell: TableCell, measure: str) -> str:
    remarks = [measure] * (len(_measures(table, cell.column)) > 1)
    if cell.accuracies and cell.accuracy_sd is not None:
        remarks.append(f"SD {100 * cell.accuracy_sd:.1f} over {len(cell.accuracies)} seeds")
    return ", ".join([*remarks, *([f"stopped at {cell.stopped_at:,}"] if cell.stopped_at else [])])


def _figures(cell: TableCell | Average, accuracy: float, ends: tuple[float, float]) -> _Texts:
    return _Texts(
        f"{accuracy:.1%}",
        f"{100 * ends[0]:.1f}-{100 * ends[1]:.1f}",
        "" if cell.output_tokens_mean is None else f"{number(cell.output_tokens_mean)} tokens",
        MARKS[cell.test.verdict] if cell.test else "",
        is_best=cell.best,
    )
