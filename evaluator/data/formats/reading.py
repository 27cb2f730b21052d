"""Reading any supported file as a stream of rows."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import StringIO, TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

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
from evaluator.util.text_encoding import encoding_of, require_utf8

_JSON_KINDS = (".jsonl", ".ndjson", ".json", ".txt")
_DELIMITED_KINDS = (".csv", ".tsv")
_UNFINISHED = (
    "started",
    "running",
    "in_progress",
    "cancelled",
    "interrupted",
    "error",
    "failed",
    "incomplete",
    "partial",
)


class NoRows(InputError):
    """A file is empty, or has only its header."""


@dataclass
class RowFile:
    """A file, and what reading it has shown."""

    path: Path
    content: str | None = None  # JSON lines that are in memory, for which the path is only a name
    encoding: str | None = None
    header: dict[str, Any] = field(default_factory=dict)  # what a JSON object says beside its rows

    @property
    def is_unfinished(self) -> bool:
        return str(self.header.get("status")).lower() in _UNFINISHED

    @property
    def planned_problems(self) -> int:
        """Returns how many problems an Inspect log was meant to have, or 0."""
        data = spec.get("dataset") if isinstance(spec := self.header.get("eval"), dict) else None
        count = (
            str(len(data.get("sample_ids") or ()) or data.get("samples")) if isinstance(data, dict) else ""
        )
        return int(count) if count.isdecimal() else 0

    def rows(self, columns: Columns, most_bytes: int) -> Iterator[Row]:
        """Yields the rows. One that had to be fixed has its `damage` set."""
        path = self.path
        row = None
        try:
            require_size(path, path.stat().st_size if self.content is None else len(self.content), most_bytes)
            for row in self._rows(columns, most_bytes):
                yield row
        except UnicodeError as error:
            if self.encoding in ("utf-8", "utf-8-sig"):
                with open_bytes(path) as file:
                    require_utf8(file, path)
            raise InputError(f"cannot decode {path}: {first_line(error)}. Save it as UTF-8.") from error
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or first_line(error)
            raise InputError(
                f"cannot read {path}: {cause}. Check the path, and that the file is whole."
            ) from error
        if row is None:
            raise NoRows(f"{path} has no rows. Check that it is the right file.")

    def _open_text(self, most_bytes: int) -> TextIO:
        """Opens a text file in its encoding. Line ends are left as they are, which the csv module needs."""
        if is_gzipped(path := self.path):
            sum(
                map(len, chunks_of(path, most_bytes))
            )  # Only unpacking it shows whether it is within the limit.
        with open_bytes(path) as file:
            start = file.read(limits.ENCODING_SAMPLE_BYTES)
            end = len(start)
            if file.read(1):  # In each of the encodings, a character ends after four aligned bytes of ASCII.
                end = next((cut for cut in range(end, 0, -4) if start[cut - 4 : cut].isascii()), end)
        self.encoding = encoding_of(start[:end], path)
        return TextIOWrapper(open_bytes(path), self.encoding, newline="")

    def _rows(self, columns: Columns, most_bytes: int) -> Iterator[Row]:
        path = self.path
        kind = kind_of(self.path)
        if self.content is not None:
            yield from json_rows(path, StringIO(self.content), columns, self.header)
        elif kind in (*_JSON_KINDS, *_DELIMITED_KINDS):
            with self._open_text(most_bytes) as file:
                is_json = (
                    file.read(1024).lstrip().startswith(("{", "[")) if kind == ".txt" else kind in _JSON_KINDS
                )
                file.seek(0)
                yield from (
                    json_rows(path, file, columns, self.header) if is_json else csv_rows(path, file, columns)
                )
        elif kind == ".parquet":
            from evaluator.data.formats.parquet_rows import parquet_rows

            yield from parquet_rows(path, most_bytes)
        elif kind == ".xlsx":
            from evaluator.data.formats.xlsx_rows import xlsx_rows

            yield from xlsx_rows(path, seekable(path), columns)
        elif kind == ".eval":
            from evaluator.data.formats.eval_rows import eval_rows

            yield from eval_rows(path, most_bytes, self.header)
        else:
            raise InputError(
                f"{path}: unknown kind of file. Give a .jsonl, .json, .txt, .csv, .tsv, .parquet, .xlsx or .eval file."
            )


def read_rows(path: Path, columns: Columns) -> Iterator[Row]:
    """Yields a file's rows, and refuses one that had to be fixed."""
    for row in RowFile(path).rows(columns, limits.STREAMED_FILE_BYTES):
        if row.damage:
            raise row.error(row.damage)
        yield row
