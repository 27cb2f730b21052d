"""The forms of `evaluator table`. Every name in one is untrusted."""

import csv
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import Any

from evaluator.report.document import Block, one_line
from evaluator.report.latex import latex_text, tabular
from evaluator.report.layout import WIDTH, counted, number
from evaluator.report.summary import seal_notes

Table = Mapping[str, Any]
Cell = Mapping[str, Any]

_VERDICTS = {"better": "better", "worse": "worse", "not_enough_evidence": "~", None: ""}
_LATEX_VERDICTS = {
    "better": r"$^{\uparrow}$",
    "worse": r"$^{\downarrow}$",
    "not_enough_evidence": r"$^{\sim}$",
    None: "",
}
_CSV_PARTS = ("accuracy", "low", "high", "output tokens", "measure", "verdict")
_TITLE = "Accuracy, its 95% interval and mean output tokens"


def table_block(table: Table) -> Block:
    """Returns the whole table with one line for each row, for Markdown and the page."""
    rows = [
        (
            row,
            *(", ".join(filter(None, _parts(table, cell))) for cell in _cells(table, row)),
            _average(table, row),
        )
        for row in table["rows"]
    ]
    return Block(_TITLE, ("", *_headings(table), "average"), rows, _notes(table))


def terminal_blocks(table: Table) -> list[Block]:
    """Each row takes two lines, and the columns that do not fit go on in another block."""
    headings = [*_headings(table), "average"]
    lines = []
    for row in table["rows"]:
        parts = [_parts(table, cell) for cell in _cells(table, row)]
        lines.append(
            [
                row,
                *(" ".join(filter(None, (a, verdict, measure))) for a, _, _, verdict, measure in parts),
                _average(table, row),
            ]
        )
        lines.append(
            ["", *(f"{ends} {tokens.replace(' tokens', 't')}".strip() for _, ends, tokens, _, _ in parts), ""]
        )
    widths = [2 + max(map(len, column)) for column in zip(["", *headings], *lines, strict=True)]
    groups: list[list[int]] = [[]]
    for index in range(1, len(widths)):
        if groups[-1] and sum(widths[place] for place in (0, *groups[-1], index)) > WIDTH:
            groups.append([])
        groups[-1].append(index)
    return [
        Block(
            _TITLE if group is groups[0] else "",
            ["", *(headings[index - 1] for index in group)],
            [[line[index] for index in (0, *group)] for line in lines],
            _notes(table) if group is groups[-1] else (),
        )
        for group in groups
    ]


def as_csv(table: Table) -> str:
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    names = (
        _as_text(column if part == "accuracy" else f"{column} {part}")
        for column in table["columns"]
        for part in _CSV_PARTS
    )
    writer.writerow(["variant", *names, "average", "average of"])
    for row, average in zip(table["rows"], table["averages"], strict=True):
        values = (
            value
            for cell in _cells(table, row)
            for value in (
                cell["accuracy"],
                *(cell["accuracy_ci95"] or (None, None)),
                cell["output_tokens_mean"],
                cell["measure"] or cell["status"],
                cell["verdict"],
            )
        )
        writer.writerow([_as_text(row), *values, average["accuracy"], average["columns"]])
    return text.getvalue().removesuffix("\n")


def _as_text(name: str) -> str:
    """A spreadsheet would take these for the start of a formula."""
    return ("'" if name.lstrip().startswith(("=", "+", "-", "@")) else "") + one_line(name)


def as_latex(table: Table) -> str:
    lines = [["", *map(latex_text, _headings(table)), "average"]]
    for row in table["rows"]:
        first, second = [latex_text(row)], [""]
        for cell in _cells(table, row):
            accuracy, ends, tokens, _, measure = _parts(table, cell)
            first.append(
                f"{latex_text(accuracy)}{_LATEX_VERDICTS[cell['verdict']]} {latex_text(measure)}".strip()
            )
            second.append(rf"{{\scriptsize {', '.join(filter(None, (ends.replace('-', '--'), tokens)))}}}")
        lines += ([*first, latex_text(_average(table, row))], [*second, ""])
    notes = _notes(table, "An arrow, or ~ for not enough evidence,")
    return tabular("l" + "r" * (len(table["columns"]) + 1), lines[0], lines[1:], notes)


def _cells(table: Table, row: str) -> list[Cell]:
    return [cell for cell in table["cells"] if cell["row"] == row]


def _measures(table: Table, column: str) -> set[str]:
    return {cell["measure"] for cell in table["cells"] if cell["column"] == column} - {None}


def _headings(table: Table) -> list[str]:
    """A measure other than pass@1 stands in the heading if all cells share it, and else in its cell."""
    shared = {column: _measures(table, column) for column in table["columns"]}
    return [
        f"{column} ({min(found)})" if len(found) == 1 and found != {"pass@1"} else column
        for column, found in shared.items()
    ]


def _parts(table: Table, cell: Cell) -> tuple[str, str, str, str, str]:
    """Returns the accuracy, the interval, the tokens, the verdict and the measure."""
    if cell["status"] != "complete":
        return cell["status"], "", "", "", ""
    low, high = (100 * end for end in cell["accuracy_ci95"])
    tokens = cell["output_tokens_mean"]
    return (
        f"{cell['accuracy']:.1%}",
        f"{low:.1f}-{high:.1f}",
        "" if tokens is None else f"{number(tokens)} tokens",
        _VERDICTS[cell["verdict"]],
        cell["measure"] if len(_measures(table, cell["column"])) > 1 else "",
    )


def _average(table: Table, row: str) -> str:
    average = table["averages"][table["rows"].index(row)]
    if average["accuracy"] is None:
        return "missing"
    is_whole = average["columns"] == len(table["columns"])
    return f"{average['accuracy']:.1%}" + (
        "" if is_whole else f" ({average['columns']} of {len(table['columns'])})"
    )


def _notes(table: Table, marks: str = "Better, worse, or ~ for not enough evidence,") -> Sequence[str]:
    cells, notes = table["cells"], []
    if tests := sum(cell["verdict"] is not None for cell in cells):
        notes.append(
            f"{marks} is against {table['baseline']}, by the paired test "
            f"with Holm's correction over {counted(tests, 'cell')}."
        )
    if any((cell["measure"] or "").startswith("avg@") for cell in cells):
        notes.append(
            "avg@k is the mean over k samples of each problem, with its interval clustered by problem."
        )
    if any(cell["status"] != "complete" for cell in cells):
        notes.append(
            "A missing or partial cell stays out of its row's average, which is then not like the others."
        )
    return [*notes, *seal_notes(table)]
