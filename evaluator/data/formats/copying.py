"""Copying a file without some of its rows, in its own format and with no value retyped."""

import csv
import gzip
import io
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.data.formats.compression import is_gzipped, kind_of, seekable
from evaluator.data.formats.headers import Columns
from evaluator.data.formats.reading import read_rows
from evaluator.data.formats.row import Row
from evaluator.errors import InputError
from evaluator.util.files import new_file, require_new


def require_copy_target(source: Path, target: Path) -> None:
    require_new(target)
    if kind_of(source) == ".eval":
        raise InputError(f"{source} is a log, which cannot be copied in part. Leave out --clean.")
    if kind_of(target) != kind_of(source):
        raise InputError(
            f"{target} will be a copy of {source}. Give it a name that ends in {kind_of(source)}."
        )


def copy_without(source: Path, target: Path, indices: Collection[int], columns: Columns) -> None:
    kind = kind_of(source)
    rows = read_rows(source, columns)
    first = next(rows)
    kept = (row for index, row in enumerate(chain([first], rows)) if index not in indices)
    with new_file(target) as raw:
        file = cast(IO[bytes], gzip.GzipFile("", "wb", fileobj=raw)) if is_gzipped(target) else raw
        with file:
            if kind == ".parquet":
                _write_parquet(file, source, indices)
            elif kind == ".xlsx":
                _write_workbook(file, kept)
            elif first.sheet is None:
                _write_json(file, kept, as_array=kind == ".json")
            else:
                _write_delimited(file, kept)


def _write_json(file: IO[bytes], rows: Iterator[Row], *, as_array: bool) -> None:
    start, separator, end = (b"[\n", b",", b"]\n") if as_array else (b"", b"", b"")
    file.write(start)
    for index, row in enumerate(rows):
        file.write((separator if index else b"") + row.raw.encode() + b"\n")
    file.write(end)


def _write_delimited(file: IO[bytes], rows: Iterator[Row]) -> None:
    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = None
        for row in rows:
            if writer is None:
                assert row.sheet is not None and row.sheet.delimiter is not None
                writer = csv.writer(text, delimiter=row.sheet.delimiter)
                writer.writerow(row.sheet.header)
            writer.writerow(row.raw)


def _write_workbook(file: IO[bytes], rows: Iterator[Row]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def copied(value: object, number_format: str | None = None) -> object:
        cell = WriteOnlyCell(sheet, value)
        cell.number_format = number_format or "General"
        if isinstance(value, str):
            cell.data_type = "s"  # Text that starts with = must not become a formula.
        return cell

    for index, row in enumerate(rows):
        if index == 0 and row.sheet is not None:
            sheet.append([copied(name) for name in row.sheet.header])
        sheet.append([copied(cell.value, cell.number_format) for cell in row.raw])
    book.save(file)


def _write_parquet(file: IO[bytes], source: Path, indices: Collection[int]) -> None:
    with pq.ParquetFile(seekable(source)) as reader, pq.ParquetWriter(file, reader.schema_arrow) as writer:
        start = 0
        for batch in reader.iter_batches():
            writer.write(batch.filter(pa.array([start + row not in indices for row in range(len(batch))])))
            start += len(batch)
