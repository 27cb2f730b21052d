"""Streaming the rows of a delimited file, as spreadsheets and people save them."""

import csv
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from evaluator.errors import InputError

_DELIMITERS = ",;\t|"
_LINES_SEARCHED_FOR_HEADER = 20
_MAX_CELL = 1 << 28


def csv_records(
    path: Path, file: TextIO, is_known: Callable[[str], bool]
) -> Iterator[tuple[str, dict[str, Any]]]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    start = list(islice(file, _LINES_SEARCHED_FOR_HEADER))
    if not start:
        return
    skipped, delimiter = _find_header(start, is_known)
    reader = csv.reader(chain(start[skipped:], file), delimiter=delimiter, strict=True)
    line = skipped + 1
    try:
        header = [name.strip() for name in next(reader)]
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"{path}, line {line}: two columns are named {repeated[0]!r}. Rename one.")
        line = skipped + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for cell in cells) and [cell.strip() for cell in cells] != header:
                if len(cells) > len(header) and any(cell.strip() for cell in cells[len(header) :]):
                    raise InputError(
                        f"{path}, line {line}: {len(cells)} cells under {len(header)} headings. "
                        f"Put quotes around cells that contain {delimiter!r}."
                    )
                named = zip(header, cells, strict=False)
                yield f"line {line}", {name: cell.replace("\r\n", "\n") for name, cell in named if name}
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV ({error}). Check its quotes.") from None


def _find_header(lines: list[str], is_known: Callable[[str], bool]) -> tuple[int, str]:
    """The line and delimiter that give the most known field names; a title may stand above it."""

    def merit(choice: tuple[int, str]) -> tuple[int, bool, int, int]:
        index, delimiter = choice
        cells = [cell for cell in next(csv.reader([lines[index]], delimiter=delimiter), []) if cell.strip()]
        return min(2, sum(map(is_known, cells))), len(cells) > 1, -index, len(cells)

    return max(((index, delimiter) for index in range(len(lines)) for delimiter in _DELIMITERS), key=merit)
