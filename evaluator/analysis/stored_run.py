"""A run opened for analysis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import polars as pl

from evaluator.analysis.statistics.scores import Scores
from evaluator.contract.keys import with_defaults
from evaluator.data.leakage.held_out import known_manifests, overlaps
from evaluator.data.problems.problem import Problem
from evaluator.data.review_file import stored_corrections
from evaluator.scoring.categories import FAILURES
from evaluator.scoring.judging.corrections import Corrections
from evaluator.scoring.rules import Scoring, ScoringRules
from evaluator.scoring.selection import SINGLE, Method
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.index import Entry
from evaluator.store.record import RunRecord
from evaluator.store.verdicts import CALL, WRITTEN, new_verdicts, opens_thought

TOTAL_TOKENS = pl.col("input_tokens") + pl.col("output_tokens") + pl.col("scorer_tokens").fill_null(0)
_BULKY = ("output", "output_token_ids", "output_token_ends")


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    record: RunRecord
    contract: dict[str, Any]
    rows: pl.LazyFrame
    corrections: Corrections

    @classmethod
    def open(cls, folder: RunFolder, step: int | None = None) -> Self:
        """Opens a run at the `step` at which a command took it. It may have been made under no step."""
        record = folder.read_record()
        if step is not None:
            record = record.model_copy(update={"checkpoint_step": step})
        return cls(
            folder,
            record,
            with_defaults(folder.read_contract()),
            folder.scan(),
            stored_corrections(folder.path, record.verdicts),
        )

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls.open(entry.folder, entry.step)

    @property
    def is_scored(self) -> pl.Expr:
        """The rows that the score counts: the selected ones, or every sample where no method selects."""
        return pl.col("selected") if self.method.selects else pl.col("role") == "answer"

    @property
    def scored(self) -> pl.LazyFrame:
        return self.rows.filter(self.is_scored)

    @cached_property
    def scores(self) -> Scores:
        return self.tally("correct")

    @property
    def samples(self) -> Scores:
        """The scores if every sample were an answer, also where a method selects among them."""
        return Scores.of(self.rows.filter(role="answer"), SINGLE) if self.method.selects else self.scores

    @cached_property
    def failures(self) -> dict[str, Scores]:
        """For each failure, the scores with the outputs that have that failure counted as `right`."""
        counts = [(pl.col("failure") == name).sum().alias(name) for name in FAILURES]
        with self.folder.reading():
            tallies = self.scored.group_by("row_id").agg(counts).collect()
        rows = self.scores.problems.join(tallies, on="row_id", maintain_order="left")
        return {name: self.scores.with_columns(right=rows[name]) for name in FAILURES}

    @property
    def name(self) -> str:
        return with_step(self.record.contract, self.record.checkpoint_step)

    @property
    def is_partial(self) -> bool:
        """Whether the run is unfinished, or was imported from a file that lacks outputs for some problems."""
        is_short = self.record.source_is_unfinished or self.scores.estimate.problems < self.record.problems
        return is_short or not self.folder.is_complete

    def tally(self, column: str) -> Scores:
        with self.folder.reading():
            return Scores.of(self.scored, self.method, column)

    def score_with(self, verdicts: pl.DataFrame) -> Scores:
        """Returns the score if these answers were `correct` as given, by row_id and extracted_answer."""
        rows = self.scored.update(verdicts.lazy(), on=["row_id", "extracted_answer"], maintain_order="left")
        return Scores.of(rows, self.method)

    def only(self, row_ids: pl.Series) -> Self:
        """Returns the run cut down to these problems."""
        run = replace(self, rows=self.rows.filter(pl.col("row_id").is_in(row_ids.implode())))
        sealed = [
            each | {"problems": len(row_ids) if each["problems"] == self.record.problems else run._held(each)}
            for each in self.record.sealed_sets
        ]
        changes = {
            "problems": len(row_ids),
            "sealed_sets": [each for each in sealed if each["problems"] != 0],
        }
        return replace(run, record=self.record.model_copy(update=changes))

    def _held(self, sealed: Mapping[str, Any]) -> int | None:
        """Counts the problems of a sealed set by their text, as a record does not list them."""
        for manifest in known_manifests(self.folder.near()):
            if manifest.content_sha256 == sealed["content_sha256"]:
                rows = self.rows.filter("selected").select("row_id", "problem", "reference").collect().rows()
                return sum(
                    len(found.row_ids) for found in overlaps([Problem(*row) for row in rows], [manifest])
                )
        return None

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
        ).changed(corrections=self.corrections)

    @property
    def changed_scoring(self) -> dict[str, Any]:
        """The scoring keys that are not at their default."""
        return Scoring.model_validate(self.contract["scoring"]).model_dump(exclude_defaults=True)

    @property
    def token_limit(self) -> int | None:
        """The run's token limit, or None for imported and served outputs, which have no offsets to cut at."""
        generation = self.contract.get("generation", {})
        return None if generation.get("engine") == "openai" else generation.get("max_new_tokens")

    @property
    def method(self) -> Method:
        return self.record.method

    @property
    def can_be_cut(self) -> bool:
        """Returns whether a shorter token limit would only have cut the answers. It could change a method's choices."""
        return self.token_limit is not None and not self.method.selects and self.has_current_scoring

    @property
    def has_current_scoring(self) -> bool:
        return self.record.scoring_version == SCORING_VERSION

    def rescored_like(self, other: Self) -> Self:
        """Returns the run scored again in memory, by this release under the other run's keys and corrections."""
        alike = replace(
            self,
            contract=self.contract | {"scoring": other.contract["scoring"]},
            corrections=other.corrections,
        )
        changes = {
            "scoring_version": SCORING_VERSION,
            "opens_thought": opens_thought(self.folder, self.record, alike.rules),
        }
        alike = replace(alike, record=self.record.model_copy(update=changes))
        verdicts = pl.DataFrame(new_verdicts(self.folder, alike.rules, self.method)).lazy()
        return replace(alike, rows=self.rows.drop(WRITTEN).join(verdicts, on=CALL, maintain_order="left"))


def with_step(name: str, step: int | None) -> str:
    return name if step is None else f"{name}@{step}"
