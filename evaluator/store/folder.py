"""A run folder, as a reader sees it."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.errors import InputError, first_line
from evaluator.store.parts import list_parts, read_part
from evaluator.store.record import RunRecord
from evaluator.store.schema import FORMAT_VERSION, SCHEMA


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
        try:
            values = json.loads(self.record_file.read_bytes())
            if (version := values["format_version"]) != FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has run format {version}, and this release reads {FORMAT_VERSION}. Upgrade evaluator."
                )
            record = RunRecord.model_validate(values)
        except FileNotFoundError as error:
            raise InputError(
                f"{self.path} has no run.json, so it is not a run. Give a run's folder."
            ) from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.record_file} is damaged. Restore it, or run the contract again."
            ) from error
        if record.status == "complete" and not self.parts.exists() and not self.is_complete:
            raise InputError(f"{self.answers_file} is missing. Restore it, or run the contract again.")
        return record

    def read_contract(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.contract_file.read_bytes().decode())
        except (OSError, ValueError) as error:
            raise InputError(f"{self.contract_file} is damaged or missing. Restore it.") from error

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around a query, whose errors come only when it is collected."""
        try:
            yield
        except (OSError, pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{self.answers_file} is damaged ({first_line(error)}). Restore it.") from error

    def read_rows(self, columns: list[str] | None = None) -> Iterator[list[dict[str, Any]]]:
        """The rows of a complete run, in order, a few hundred at a time."""
        with self.reading(), pq.ParquetFile(self.answers_file, page_checksum_verification=True) as file:
            for batch in file.iter_batches(batch_size=512, columns=columns):
                yield batch.to_pylist()

    def read_problems(self, columns: list[str] | None = None) -> Iterator[list[dict[str, Any]]]:
        """The rows of each problem of a complete run, in order."""
        rows = chain.from_iterable(self.read_rows(columns and ["row_id", *columns]))
        return (list(calls) for _, calls in groupby(rows, itemgetter("row_id")))

    def scan(self) -> pl.LazyFrame:
        """Every row; of an unfinished run, those of the parts that are whole at this moment."""
        if not self.is_complete:
            tables = [SCHEMA.empty_table()]
            for part in list_parts(self.parts):
                with suppress(FileNotFoundError):  # The run may finish meanwhile.
                    if (table := read_part(part)) is not None:
                        tables.append(table.replace_schema_metadata(None))
            if not self.is_complete:
                return pl.DataFrame(pa.concat_tables(tables, promote_options="default")).lazy()
        rows = pl.scan_parquet(self.answers_file, glob=False, hive_partitioning=False)
        return pl.concat([no_rows(), rows], how="diagonal")


def no_rows() -> pl.LazyFrame:
    """Put before a run of an older release, it adds the columns that the run lacks."""
    return pl.DataFrame(SCHEMA.empty_table()).lazy()


def readable_runs(out: Path) -> list[tuple[RunFolder, RunRecord]]:
    """Each run with its record, oldest first. A damaged one hides no other."""
    runs = []
    for folder in (RunFolder(file.parent) for file in out.glob("[!.]*/run.json")):
        with suppress(InputError):
            runs.append((folder, folder.read_record()))
    return sorted(runs, key=lambda run: run[1].created_at)
