"""A run opened for analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from evaluator.analysis.verdicts import CALL, WRITTEN, new_verdicts
from evaluator.contract.keys import with_defaults
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord

_BULKY = ("output", "output_token_ids", "output_token_ends")


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    record: RunRecord
    contract: dict[str, Any]
    rows: pl.LazyFrame

    @classmethod
    def open(cls, folder: RunFolder) -> Self:
        return cls(folder, folder.read_record(), with_defaults(folder.read_contract()), folder.scan())

    @property
    def selected(self) -> pl.LazyFrame:
        return self.rows.filter("selected")

    def batches(self, columns: Sequence[str], where: pl.Expr | bool = True) -> Iterator[pl.DataFrame]:
        """Yields the rows in order, a few megabytes at a time. polars would read far ahead in the bulky columns."""
        rows = self.rows.filter(where)
        if not self.folder.is_complete:
            yield rows.select(columns).collect()
            return
        bulky = [name for name in columns if name in _BULKY]
        rest = rows.select(
            list(dict.fromkeys(name for name in (*CALL, *columns) if name not in _BULKY))
        ).collect()
        for batch in self.folder.read_batches([*CALL, *bulky]):
            yield pl.DataFrame(batch).join(rest, on=CALL, maintain_order="left").select(columns)

    @property
    def rules(self) -> ScoringRules:
        return ScoringRules.from_table(
            self.contract["scoring"], self.record.opens_thought, self.record.prefill
        )

    @property
    def token_limit(self) -> int | None:
        """It is None for imported and served outputs, which have no token offsets to cut them at."""
        generation = self.contract.get("generation", {})
        return None if generation.get("engine") == "openai" else generation.get("max_new_tokens")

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
        alike = replace(self, contract=self.contract | {"scoring": other.contract["scoring"]})
        verdicts = pl.DataFrame(new_verdicts(self.folder, alike.rules, self.record.method)).lazy()
        rows = self.rows.drop(WRITTEN).join(verdicts, on=CALL, maintain_order="left")
        return replace(
            alike,
            record=self.record.model_copy(update={"scoring_version": SCORING_VERSION}),
            rows=rows,
        )
