"""Reading any supported file as a stream of rows."""

import zlib
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path

from evaluator.data import limits
from evaluator.data.csv_records import csv_records
from evaluator.data.json_records import json_records
from evaluator.data.packing import chunks_of, is_packed, kind_of, require_size
from evaluator.data.record import Record
from evaluator.data.text_files import open_text
from evaluator.errors import InputError, first_line

JSON_KINDS = (".jsonl", ".ndjson", ".json")
DELIMITED_KINDS = (".csv", ".tsv")


def read_records(
    path: Path, is_known: Callable[[str], bool], most_bytes: int = limits.STREAMED_FILE_BYTES
) -> Iterator[Record]:
    """`is_known` tells a field's name from other text, which finds the header of a table."""
    is_empty = True
    try:
        require_size(path, path.stat().st_size, most_bytes)
        for record in _records(path, is_known, most_bytes):
            is_empty = False
            yield record
    except UnicodeError as error:
        raise InputError(f"cannot decode {path}: {first_line(error)}. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(
            f"cannot read {path}: {cause}. Check the path, and that the file is whole."
        ) from error
    if is_empty:
        raise InputError(f"{path} has no rows. Check that it is the right file.")


def seekable(path: Path) -> Path | BytesIO:
    """Parquet and xlsx are read from their end, so a gzipped one is unpacked into memory."""
    return BytesIO(b"".join(chunks_of(path, limits.PROBLEM_FILE_BYTES))) if is_packed(path) else path


def _records(path: Path, is_known: Callable[[str], bool], most_bytes: int) -> Iterator[Record]:
    kind = kind_of(path)
    if kind in (*JSON_KINDS, *DELIMITED_KINDS):
        with open_text(path, most_bytes) as file:
            yield from json_records(path, file) if kind in JSON_KINDS else csv_records(path, file, is_known)
    elif kind == ".parquet":
        yield from _parquet_records(path, most_bytes)
    elif kind == ".xlsx":
        from evaluator.data.xlsx_records import xlsx_records

        yield from xlsx_records(path, seekable(path), is_known)
    else:
        raise InputError(
            f"{path}: unknown kind of file. Give a .jsonl, .json, .csv, .tsv, .parquet or .xlsx file."
        )


def _parquet_records(path: Path, most_bytes: int) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(seekable(path)) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            require_size(path, sum(group.total_byte_size for group in groups), most_bytes)
            number = size = 0
            for batch in file.iter_batches(batch_size=1024):
                size += batch.nbytes  # Repeated values take more room here than the file declares.
                require_size(path, size, most_bytes)
                for index, column in enumerate(batch.columns):
                    if pa.types.is_float32(column.type):  # By its shortest spelling, so that 0.1 stays 0.1.
                        batch = batch.set_column(
                            index, batch.schema[index].name, column.cast("string").cast("float64")
                        )
                for row in batch.to_pylist():
                    number += 1
                    yield Record(path, f"row {number}", row)
    except pa.ArrowException as error:
        raise InputError(
            f"{path} is not a whole Parquet file ({first_line(error)}). Write it again."
        ) from error
