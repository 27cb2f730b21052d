"""Streaming the rows of a delimited file, as spreadsheets and people save them."""

import csv
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from evaluator.data.formats import limits
from evaluator.data.formats.headers import ROWS_SEARCHED, Merit, header_merit, header_names, is_data
from evaluator.data.formats.row import Row, Sheet
from evaluator.errors import InputError

_DELIMITERS = ",;\t|"
_LONGEST_HEADER = 100_000


def csv_rows(path: Path, file: TextIO, is_known: Callable[[str], bool]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    lines = _lines(path, file)
    start = list(islice(lines, ROWS_SEARCHED))
    if not start:
        return
    skipped, delimiter = _find_header(start, is_known)
    reader = csv.reader(
        chain(start[skipped:], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = skipped + 1
    try:
        header = header_names(next(reader), f"{path}, line {line}")
        while header and not header[-1]:
            header.pop()
        sheet = Sheet(header, delimiter)
        line = skipped + reader.line_num + 1
        for cells in reader:
            if is_data(cells, header):
                if any(map(str.strip, cells[len(header) :])):
                    raise InputError(
                        f"{path}, line {line}: {len(cells)} cells under {len(header)} headings. "
                        f"Put quotes around cells that contain {delimiter!r}"
                        + (", and write a decimal comma as a point." if delimiter == "," else ".")
                    )
                named = zip(header, chain(cells, [""] * (len(header) - len(cells))), strict=False)
                fields = {name: cell.replace("\r\n", "\n") for name, cell in named if name}
                yield Row(path, f"line {line}", fields, cells, sheet)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV ({error}). Check its quotes.") from None


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(limits.ROW_CHARACTERS + 1), ""), start=1):
        if len(line) > limits.ROW_CHARACTERS:
            raise InputError(
                f"{path}, line {number}: over the limit of {limits.ROW_CHARACTERS >> 20} MB. Shorten it."
            )
        yield line


def _find_header(lines: list[str], is_known: Callable[[str], bool]) -> tuple[int, str]:
    def merit(choice: tuple[int, str]) -> Merit:
        index, delimiter = choice
        cells = next(csv.reader([lines[index][:_LONGEST_HEADER]], delimiter=delimiter), [])
        return header_merit(cells, index, is_known)

    return max(((index, delimiter) for index in range(len(lines)) for delimiter in _DELIMITERS), key=merit)
