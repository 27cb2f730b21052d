"""A run folder, as a reader sees it."""

import json
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.contract.keys import with_defaults
from evaluator.errors import InputError, first_line
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import SCORED_COLUMNS, failure_of_row
from evaluator.store.parts import list_parts, read_part, seconds_of, whole_parts
from evaluator.store.record import RunRecord
from evaluator.store.schema import FORMAT_VERSION, SCHEMA
from evaluator.util.hashing import file_sha256

_ROWS_AT_ONCE = 2048
_BYTES_AT_ONCE = 8 << 20
_VALUE_BYTES = 4
_FIRST_WITH_FAILURES = 5  # a scoring version


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record_file(self) -> Path:
        return self.path / "run.json"

    @property
    def contract_file(self) -> Path:
        return self.path / "contract.toml"

    @property
    def answers_file(self) -> Path:
        return self.path / "answers.parquet"

    @property
    def parts(self) -> Path:
        return self.path / "parts"

    @property
    def log_file(self) -> Path:
        return self.path / "engine.log"

    @property
    def is_complete(self) -> bool:
        return self.answers_file.exists()

    def read_record(self) -> RunRecord:
        """Returns the record, and refuses a complete run that has lost its rows."""
        record = self.parse_record()
        if record.status == "complete" and not self.parts.exists() and not self.is_complete:
            raise InputError(f"{self.answers_file} is missing. Restore it, or run the contract again.")
        return record

    def parse_record(self) -> RunRecord:
        try:
            values = json.loads(self.record_file.read_bytes())
            if (version := values["format_version"]) != FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has run format {version}, and this release reads {FORMAT_VERSION}. Upgrade evaluator."
                )
            return RunRecord.model_validate(values)
        except FileNotFoundError as error:
            raise InputError(
                f"{self.path} has no run.json, so it is not a run. Give a run's folder."
            ) from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.record_file} is damaged. Restore it, or run the contract again."
            ) from error

    def read_contract(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            contract = tomllib.loads(self.contract_file.read_bytes().decode())
            if contract.get("scoring"):  # It is the last table, so a file that was cut off lacks it.
                return contract
        raise InputError(f"{self.contract_file} is damaged or missing. Restore it.")

    def damage(self) -> str | None:
        """Says which of the run's files is damaged or missing, if any is."""
        try:
            self.read_record()
            self.read_contract()
            if self.is_complete:
                self.checked_answers()
        except InputError as error:
            return str(error)
        return None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a query's errors into one that names the damaged file."""
        try:
            yield
        except (OSError, pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{self.answers_file} is damaged ({first_line(error)}). Restore it.") from error

    def command(self, name: str, *flags: str) -> str:
        """Returns a command on this run, as a user would type it."""
        out = [] if self.path.parent == Path("results") else ["--out", str(self.path.parent)]
        return shlex.join(["evaluator", name, self.path.name, *flags, *out])

    def extend_command(self, assignments: Iterable[str] = ()) -> str:
        flags = [part for assignment in assignments for part in ("--set", assignment)]
        reuse = ["--reuse"] if self.parse_record().device == "server" else []
        return self.command("extend", *flags, *reuse)

    def near(self) -> list[Path]:
        """Returns the folders in which the manifests of the run's problems may be."""
        data = self.read_contract().get("data", {})
        record = self.read_record()
        files = [self.path / data[key] for key in ("file", "split") if key in data]
        files += map(Path, filter(None, (*record.paths.values(), (record.source_file or {}).get("path"))))
        return [self.path.parent, *(file.parent for file in files)]

    def checked_answers(self) -> Path:
        """Returns the file of a complete run, if it is as it was written."""
        expected = self.read_record().answers_sha256 if self.record_file.exists() else None
        with self.reading():
            state = self.answers_file.stat()
            _check(self.answers_file.absolute(), expected, (state.st_ino, state.st_size, state.st_ctime_ns))
        return self.answers_file

    def read_batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yields the rows of a complete run, in order, a few megabytes at a time."""
        path = self.checked_answers()
        with self.reading():
            yield from _batches(path, columns)

    def read_rows(self, columns: list[str] | None = None) -> Iterator[list[dict[str, Any]]]:
        """Yields the rows in batches, as dicts. A column that an older run lacks is left out."""
        return map(python_rows, self.read_batches(columns))

    def read_problems(self, columns: list[str] | None = None) -> Iterator[list[dict[str, Any]]]:
        """Yields the rows of each problem of a complete run, in order."""
        rows = chain.from_iterable(self.read_rows(columns and list(dict.fromkeys(["row_id", *columns]))))
        return (list(calls) for _, calls in groupby(rows, itemgetter("row_id")))

    def size(self) -> int:
        total = 0
        for path in self.path.rglob("*"):
            with suppress(OSError):  # A run that is being finished loses its parts.
                total += path.stat().st_size * path.is_file()
        return total

    def generate_seconds(self) -> float:
        if self.is_complete:
            return self.read_record().timings.get("generate_seconds", 0.0)
        return sum(seconds_of(part) for part in map(read_part, list_parts(self.parts)) if part is not None)

    def scan(self) -> pl.LazyFrame:
        """Returns every row. Of an unfinished run, it has those of the parts that are whole at this moment."""
        rows = self._stored_rows()
        return rows.with_columns(failure=self._failures()) if self.lacks_failures else rows

    @property
    def lacks_failures(self) -> bool:
        return self.record_file.exists() and self.parse_record().scoring_version < _FIRST_WITH_FAILURES

    def _stored_rows(self) -> pl.LazyFrame:
        if not self.is_complete:
            tables = [SCHEMA.empty_table(), *whole_parts(self.parts)]
            if not self.is_complete:  # It may have finished meanwhile.
                return pl.DataFrame(pa.concat_tables(tables, promote_options="default")).lazy()
        return scan_answers([self.checked_answers()])

    def _failures(self) -> pl.Expr:
        """Works out the column for an older run. polars does so only for a query that reads it."""

        def failures(batch: pl.Series) -> pl.Series:
            record = self.parse_record()
            keys = with_defaults(self.read_contract())["scoring"]
            rules = ScoringRules.from_table(keys, record.opens_thought, record.prefill)
            found = [
                failure_of_row(row, rules) if row["correct"] is False else None for row in batch.to_list()
            ]
            return pl.Series(found, dtype=pl.String)

        columns = pl.struct(*SCORED_COLUMNS, "correct", "extracted_answer", "error_category")
        return columns.map_batches(failures, return_dtype=pl.String, is_elementwise=True)


def python_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Returns a batch's rows as dicts, with each list of tokens as an array."""
    values = [
        column.to_numpy(zero_copy_only=False) if pa.types.is_nested(column.type) else column.to_pylist()
        for column in batch.columns
    ]
    return [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*values, strict=True)]


def scan_answers(files: list[Path]) -> pl.LazyFrame:
    """Scans files that have the same columns, with only a few open at a time."""
    return pl.concat([no_rows(), pl.scan_parquet(files, glob=False, hive_partitioning=False)], how="diagonal")


@lru_cache(maxsize=4096)
def _check(path: Path, sha256: str | None, state: object) -> None:
    """Checks a file against its hash, or without one against its pages' checksums."""
    if sha256 is None:
        if sum(map(len, _batches(path, None))) != pq.read_metadata(path).num_rows:
            raise OSError("rows are missing")
    elif file_sha256(path) != sha256:
        raise OSError("its SHA-256 is not the one in run.json")


def _batches(path: Path, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
    with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20) as file:
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            chunks = map(group.column, range(group.num_columns))
            size = sum(
                max(chunk.total_uncompressed_size, _VALUE_BYTES * chunk.num_values) for chunk in chunks
            )
            rows = max(1, min(_ROWS_AT_ONCE, group.num_rows * _BYTES_AT_ONCE // (size + 1)))
            yield from file.iter_batches(rows, [index], columns, use_threads=False)


@cache
def no_rows() -> pl.LazyFrame:
    """Returns an empty frame with every column, to put before a run that lacks some."""
    return pl.DataFrame(pa.Table.from_batches([], SCHEMA)).lazy()
