"""A run opened for analysis."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import polars as pl

from evaluator.scoring.score import Score, score_output
from evaluator.scoring.version import SCORING_VERSION
from evaluator.scoring.voting import running_winners
from evaluator.store.folder import RunFolder


@dataclass(frozen=True)
class StoredRun:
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
    def strategy(self) -> str:
        return str(self.record.get("strategy", "single"))

    @property
    def can_be_cut(self) -> bool:
        """Whether a shorter token limit would only have cut the answers. It could change a method's choices."""
        return self.token_limit is not None and self.strategy == "single" and self.has_current_scoring

    @property
    def has_current_scoring(self) -> bool:
        return bool(self.record["scoring_version"] == SCORING_VERSION)

    def rescored_like(self, other: Self) -> Self:
        """In memory, with this release's scoring and the other run's scoring keys."""
        rows = self.rows.collect()
        blank = dict.fromkeys(field.name for field in fields(Score))
        scores = [
            blank if role == "critique" else vars(score_output(output, reference, fallback=other.fallback))
            for output, reference, role in rows.select("output", "reference", "role").iter_rows()
        ]
        rows = rows.with_columns(
            pl.DataFrame(scores, schema={name: rows.schema[name] for name in blank}).get_columns()
        )
        if self.strategy == "majority_vote":
            rows = rows.with_columns(selected=pl.col("sample") == pl.Series(_winners(rows)))
        return replace(
            self,
            record=self.record | {"scoring_version": SCORING_VERSION},
            contract=self.contract | {"scoring": other.contract["scoring"]},
            rows=rows.lazy(),
        )


def _winners(rows: pl.DataFrame) -> list[int]:
    """For each row, the sample that wins its problem's vote."""
    answers = (
        rows.group_by("row_id", maintain_order=True).agg("extracted_answer")["extracted_answer"].to_list()
    )
    return [winner for each in answers for winner in running_winners(each)[-1:] * len(each)]
