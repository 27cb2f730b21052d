"""Reading any supported file as a stream of rows, with no value retyped."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluator.data.csv_records import csv_records
from evaluator.data.json_records import json_records
from evaluator.data.text_files import open_text
from evaluator.errors import InputError, first_line


@dataclass(frozen=True, slots=True)
class Record:
    path: Path
    place: str  # such as "line 7"
    fields: dict[str, Any]

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, {self.place}: {message}")


def read_records(path: Path, is_known: Callable[[str], bool]) -> Iterator[Record]:
    """`is_known` tells a field's name from other text, which finds the header of a CSV file."""
    is_empty = True
    try:
        for place, fields in _rows(path, is_known):
            is_empty = False
            yield Record(path, place, fields)
    except UnicodeError as error:
        raise InputError(f"cannot decode {path}: {first_line(error)}. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(
            f"cannot read {path}: {cause}. Check the path, and that the file is whole."
        ) from error
    if is_empty:
        raise InputError(f"{path} has no rows. Check that it is the right file.")


def _rows(path: Path, is_known: Callable[[str], bool]) -> Iterator[tuple[str, dict[str, Any]]]:
    path.stat()
    match Path(path.name.lower().removesuffix(".gz")).suffix:
        case ".jsonl" | ".ndjson" | ".json":
            with open_text(path) as file:
                yield from json_records(path, file)
        case ".csv" | ".tsv":
            with open_text(path) as file:
                yield from csv_records(path, file, is_known)
        case ".parquet":
            yield from _parquet_rows(path)
        case _:
            raise InputError(
                f"{path}: unknown kind of file. Give a .jsonl, .json, .csv, .tsv or .parquet file."
            )


def _parquet_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(batch_size=1024) for row in batch.to_pylist())
            for number, row in enumerate(rows, start=1):
                yield f"row {number}", row
    except pa.ArrowException as error:
        raise InputError(
            f"{path} is not a whole Parquet file ({first_line(error)}). Write it again."
        ) from error
