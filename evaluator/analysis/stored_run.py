"""A run opened for analysis."""

from dataclasses import dataclass, fields, replace
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

import polars as pl

from evaluator.scoring.calls import READ_COLUMNS, score_calls
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import Score
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    record: RunRecord
    contract: dict[str, Any]
    rows: pl.LazyFrame

    @classmethod
    def open(cls, folder: RunFolder) -> Self:
        return cls(folder, folder.read_record(), folder.read_contract(), folder.scan())

    @property
    def selected(self) -> pl.LazyFrame:
        return self.rows.filter("selected")

    @property
    def rules(self) -> ScoringRules:
        return ScoringRules.from_table(self.contract["scoring"])

    @property
    def token_limit(self) -> int | None:
        limit: int | None = self.contract.get("generation", {}).get("max_new_tokens")
        return limit

    @property
    def strategy(self) -> str:
        return self.record.strategy

    @property
    def can_be_cut(self) -> bool:
        """Returns whether a shorter token limit would only have cut the answers. It could change a method's choices."""
        return self.token_limit is not None and self.strategy == "single" and self.has_current_scoring

    @property
    def has_current_scoring(self) -> bool:
        return self.record.scoring_version == SCORING_VERSION

    def rescored_like(self, other: Self) -> Self:
        """Returns it scored again in memory, with this release's scoring and the other run's scoring keys."""
        rows = self.rows.collect()
        calls, rules = rows.select("row_id", *READ_COLUMNS).to_dicts(), other.rules
        for _, of_one_problem in groupby(calls, itemgetter("row_id")):
            score_calls(list(of_one_problem), rules, self.strategy)
        written = ("selected", *(field.name for field in fields(Score)))
        rows = rows.with_columns(
            pl.Series(name, [call.get(name) for call in calls], rows.schema[name]) for name in written
        )
        return replace(
            self,
            record=self.record.model_copy(update={"scoring_version": SCORING_VERSION}),
            contract=self.contract | {"scoring": other.contract["scoring"]},
            rows=rows.lazy(),
        )
