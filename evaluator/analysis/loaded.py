"""A run opened for analysis."""

from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from evaluator.scoring.score import score_output
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder


@dataclass(frozen=True)
class LoadedRun:
    folder: RunFolder
    record: dict[str, Any]
    contract: dict[str, Any]
    rows: pl.LazyFrame

    @classmethod
    def open(cls, folder: RunFolder) -> Self:
        return cls(folder, folder.read_record(), folder.read_contract(), folder.scan())

    @property
    def selected(self) -> pl.LazyFrame:
        return self.rows.filter("selected")

    @property
    def fallback(self) -> bool:
        return bool(self.contract["scoring"]["fallback"] == "last_number")

    @property
    def token_limit(self) -> int | None:
        limit: int | None = self.contract.get("generation", {}).get("max_new_tokens")
        return limit

    @property
    def has_current_scoring(self) -> bool:
        return bool(self.record["scoring_version"] == SCORING_VERSION)

    def rescored_like(self, other: Self) -> Self:
        """In memory, with this release's scoring and the other run's scoring keys."""
        rows = self.rows.collect()
        scores = [
            vars(score_output(output, reference, fallback=other.fallback))
            for output, reference in rows.select("output", "reference").iter_rows()
        ]
        columns = pl.DataFrame(scores, schema={name: rows.schema[name] for name in scores[0]})
        return replace(
            self,
            record=self.record | {"scoring_version": SCORING_VERSION},
            contract=self.contract | {"scoring": other.contract["scoring"]},
            rows=rows.with_columns(columns.get_columns()).lazy(),
        )
