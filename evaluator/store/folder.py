"""A run folder, as a reader sees it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.errors import InputError
from evaluator.store.schema import FORMAT_VERSION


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

    def read_record(self) -> dict[str, Any]:
        try:
            record: dict[str, Any] = json.loads(self.record_file.read_bytes())
            version = record["format_version"]
        except FileNotFoundError as error:
            raise InputError(
                f"{self.path} has no run.json, so it is not a run. Give a run's folder."
            ) from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.record_file} is damaged. Restore it, or run the contract again."
            ) from error
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has run format {version}, and this release reads {FORMAT_VERSION}. Upgrade evaluator."
            )
        return record

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.answers_file, glob=False, hive_partitioning=False)


def run_folders(out: Path) -> list[RunFolder]:
    return [RunFolder(record.parent) for record in sorted(out.glob("*/run.json"))]
