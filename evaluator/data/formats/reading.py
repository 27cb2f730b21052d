"""Reading any supported file as a stream of rows."""

import zlib
from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path

from evaluator.data.formats import limits
from evaluator.data.formats.compression import (
    chunks_of,
    is_gzipped,
    kind_of,
    open_bytes,
    require_size,
    seekable,
)
from evaluator.data.formats.csv_rows import csv_rows
from evaluator.data.formats.headers import Columns
from evaluator.data.formats.json_rows import json_rows
from evaluator.data.formats.row import Row
from evaluator.errors import InputError, first_line
from evaluator.util.text_encoding import encoding_of

_JSON_KINDS = (".jsonl", ".ndjson", ".json", ".txt")
_DELIMITED_KINDS = (".csv", ".tsv")


def read_rows(
    path: Path, columns: Columns, most_bytes: int = limits.STREAMED_FILE_BYTES, *, with_damaged: bool = False
) -> Iterator[Row]:
    """Yields a file's rows. One that had to be fixed raises an error, unless `with_damaged` is set."""
    is_empty = True
    try:
        require_size(path, path.stat().st_size, most_bytes)
        for row in _rows(path, columns, most_bytes):
            if row.damage and not with_damaged:
                raise row.error(row.damage)
            is_empty = False
            yield row
    except UnicodeError as error:
        raise InputError(f"cannot decode {path}: {first_line(error)}. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(
            f"cannot read {path}: {cause}. Check the path, and that the file is whole."
        ) from error
    if is_empty:
        raise InputError(f"{path} has no rows. Check that it is the right file.")


def _open_text(path: Path, most_bytes: int) -> TextIOWrapper:
    """Opens a text file in its encoding. Line ends are left as they are, which the csv module needs."""
    if is_gzipped(path):
        sum(map(len, chunks_of(path, most_bytes)))  # Only unpacking it shows whether it is within the limit.
    with open_bytes(path) as file:
        start = file.read(limits.ENCODING_SAMPLE_BYTES)
        end = len(start)
        if file.read(1):  # In each of the encodings, a character ends after four aligned bytes of ASCII.
            end = next((cut for cut in range(end, 0, -4) if start[cut - 4 : cut].isascii()), end)
    return TextIOWrapper(open_bytes(path), encoding_of(start[:end], path), newline="")


def _rows(path: Path, columns: Columns, most_bytes: int) -> Iterator[Row]:
    kind = kind_of(path)
    if kind in (*_JSON_KINDS, *_DELIMITED_KINDS):
        with _open_text(path, most_bytes) as file:
            is_json = (
                file.read(1024).lstrip().startswith(("{", "[")) if kind == ".txt" else kind in _JSON_KINDS
            )
            file.seek(0)
            yield from (json_rows if is_json else csv_rows)(path, file, columns)
    elif kind == ".parquet":
        from evaluator.data.formats.parquet_rows import parquet_rows

        yield from parquet_rows(path, most_bytes)
    elif kind == ".xlsx":
        from evaluator.data.formats.xlsx_rows import xlsx_rows

        yield from xlsx_rows(path, seekable(path), columns)
    elif kind == ".eval":
        from evaluator.data.formats.eval_rows import eval_rows

        yield from eval_rows(path, most_bytes)
    else:
        raise InputError(
            f"{path}: unknown kind of file. Give a .jsonl, .json, .txt, .csv, .tsv, .parquet, .xlsx or .eval file."
        )
