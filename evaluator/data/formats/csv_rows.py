"""Streaming the rows of a delimited file, as spreadsheets and people save them."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from evaluator.data.formats import limits
from evaluator.data.formats.csv_records import Records
from evaluator.data.formats.headers import (
    ROWS_SEARCHED,
    Columns,
    HeaderRank,
    header_names,
    header_rank,
    is_data,
    numbered,
)
from evaluator.data.formats.row import Row, Sheet
from evaluator.errors import InputError

_DELIMITERS = ",;\t|"
_LONGEST_HEADER = 100_000


def csv_rows(path: Path, file: TextIO, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    lines = _lines(path, file)
    start = list(islice(lines, ROWS_SEARCHED))
    if not start:
        return
    skipped, delimiter = _find_header(start, columns)
    if lacks_header := columns.lack_header(_cells(start[skipped], delimiter)):
        skipped = 0
        (delimiter, width) = _usual_shape(start)
    records = Records(path, chain(start[skipped:], lines), delimiter, skipped + 1)
    header = (
        numbered(range(width))
        if lacks_header
        else header_names(next(records)[1], f"{path}, line {skipped + 1}")
    )
    records.width = len(header)
    while header and not header[-1]:
        header.pop()
    sheet = Sheet(header, delimiter)
    for line, cells in records:
        if is_data(cells, header):
            if any(map(str.strip, cells[len(header) :])):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {len(header)} headings. "
                    f"Put quotes around cells that contain {delimiter!r}"
                    + (", and write a decimal comma as a point." if delimiter == "," else ".")
                )
            named = zip(header, chain(cells, [""] * (len(header) - len(cells))), strict=False)
            fields = {name: cell.replace("\r\n", "\n") for name, cell in named if name}
            yield Row(path, f"line {line}", fields, cells, sheet, records.damage)


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(limits.ROW_CHARACTERS + 1), ""), start=1):
        if len(line) > limits.ROW_CHARACTERS:
            raise InputError(
                f"{path}, line {number}: over the limit of {limits.ROW_CHARACTERS >> 20} MB. Shorten it."
            )
        yield line


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter), [])


def _find_header(lines: list[str], columns: Columns) -> tuple[int, str]:
    def rank(choice: tuple[int, str]) -> HeaderRank:
        index, delimiter = choice
        return header_rank(_cells(lines[index], delimiter), index, columns)

    return max(((index, delimiter) for index in range(len(lines)) for delimiter in _DELIMITERS), key=rank)


def _usual_shape(lines: list[str]) -> tuple[str, int]:
    """Returns the delimiter and the number of cells on which most rows agree. Of equals, a tab wins."""
    shapes = Counter(
        (delimiter, len(cells))
        for delimiter in "\t;,|"
        for cells in csv.reader(
            lines, delimiter=delimiter, quoting=csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
        )
        if len(cells) > 1
    )
    return max(shapes, key=shapes.__getitem__, default=(",", 1))
