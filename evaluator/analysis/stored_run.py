"""A run opened for analysis."""

from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from evaluator.analysis.verdicts import CALL, WRITTEN, new_verdicts
from evaluator.scoring.rules import ScoringRules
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
        verdicts = pl.DataFrame(new_verdicts(self.folder, other.rules, self.strategy)).lazy()
        rows = self.rows.drop(WRITTEN).join(verdicts, on=CALL, maintain_order="left")
        return replace(
            self,
            record=self.record.model_copy(update={"scoring_version": SCORING_VERSION}),
            contract=self.contract | {"scoring": other.contract["scoring"]},
            rows=rows,
        )
