"""Streaming the rows of a workbook, with each cell as its author typed it, where that can be known."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from decimal import Decimal
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.rich_text import CellRichText

from evaluator.data.formats import limits
from evaluator.data.formats.compression import require_size
from evaluator.data.formats.headers import (
    ROWS_SEARCHED,
    Columns,
    header_names,
    header_rank,
    is_data,
    numbered,
)
from evaluator.data.formats.row import Damaged, Row, Sheet
from evaluator.errors import InputError, first_line

_DIGITS_KEPT = 15
_ESCAPED_CHARACTER = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def xlsx_rows(path: Path, source: Path | BytesIO, columns: Columns) -> Iterator[Row]:
    try:
        with zipfile.ZipFile(source) as archive:
            require_size(path, sum(part.file_size for part in archive.infolist()), limits.PROBLEM_FILE_BYTES)
        with ExitStack() as stack:
            with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no values
                book = stack.enter_context(
                    closing(load_workbook(source, read_only=True, data_only=True, rich_text=True))
                )
            yield from _rows(path, *_find_header(path, book, columns), columns)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of zip, XML and its own checks through.
        raise InputError(f"{path} is not a whole xlsx file ({first_line(error)}). Save it again.") from error


def _find_header(path: Path, book: Any, columns: Columns) -> tuple[Any, int]:
    choices = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs declare too few rows.
        start = enumerate(islice(sheet.iter_rows(values_only=True), ROWS_SEARCHED))
        if ranks := [header_rank(_texts(row), index, columns) for index, row in start]:
            choices.append((max(ranks), sheet))
    choices.sort(key=lambda choice: choice[0], reverse=True)
    if len(tables := [sheet.title for rank, sheet in choices if rank.known_names >= 2]) > 1:
        raise InputError(f"{path}: the sheets {tables[0]!r} and {tables[1]!r} both hold problems. Keep one.")
    if not choices:
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    rank, sheet = choices[0]
    return sheet, 1 - rank.earliness


def _rows(path: Path, worksheet: Any, header_row: int, columns: Columns) -> Iterator[Row]:
    rows = worksheet.iter_rows(min_row=header_row)
    first = next(rows)
    if columns.lack_header(names := _texts([cell.value for cell in first])):
        header = numbered(names)
        rows = chain([first], rows)
        header_row = header_row - 1
    else:
        header = header_names(names, f"{path}, row {header_row}")
    sheet = Sheet(header)
    for number, cells in enumerate(rows, start=header_row + 1):
        values = [_as_typed(cell) for cell in cells]
        if is_data(_texts(values), header):
            named = zip(header, chain(values, [None] * len(header)), strict=False)
            yield Row(path, f"row {number}", {name: value for name, value in named if name}, cells, sheet)


def _texts(values: Any) -> list[str]:
    return ["" if value is None else str(value) for value in values]


def _as_typed(cell: Any) -> str | Damaged | None:
    value = cell.value
    if isinstance(value, CellRichText):
        value = "".join(map(_with_scripts, value))
    if value is None or isinstance(value, str):
        return value and _ESCAPED_CHARACTER.sub(lambda code: chr(int(code[1], 16)), value).replace(
            "\r\n", "\n"
        )
    if not isinstance(value, int | float):
        return Damaged(f"the date or time {value}, which a spreadsheet makes of a fraction or a ratio")
    if isinstance(value, bool):
        return str(value)
    number = Decimal(f"{value:.{_DIGITS_KEPT}g}")
    shown_as = cell.number_format
    if abs(number) >= 10**_DIGITS_KEPT or (number % 1 and len(number.as_tuple().digits) >= _DIGITS_KEPT - 1):
        return Damaged(f"{number}, a number that a spreadsheet has rounded to {_DIGITS_KEPT} digits")
    if "%" in shown_as:  # An escaped or quoted sign is only shown, and scales nothing.
        scale = 100 if "%" in re.sub(r'\\.|"[^"]*"', "", shown_as) else 1
        return f"{(number * scale).normalize():f}%"
    return f"{number:f}".zfill(len(shown_as) if set(shown_as) == {"0"} else 0)


def _with_scripts(part: Any) -> str:
    mark = {"superscript": "^", "subscript": "_"}.get(getattr(getattr(part, "font", None), "vertAlign", ""))
    return f"{mark}{{{part}}}" if mark else str(part)
