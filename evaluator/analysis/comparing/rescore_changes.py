"""What a rescore changed."""

from dataclasses import dataclass, fields

import polars as pl

from evaluator.analysis.stored_run import StoredRun
from evaluator.store.verdicts import CALL


@dataclass(frozen=True)
class CallState:
    correct: bool
    error_category: str
    extracted_answer: str | None
    format_status: str
    selected: bool
    score: float  # of the call's problem


@dataclass(frozen=True)
class Change:
    row_id: str
    sample: int
    call_index: int
    before: CallState
    after: CallState


def rescore_changes(source: StoredRun, new: StoredRun) -> list[Change]:
    """Lists the calls whose category changed. A problem whose score changed without that is listed once."""
    state = pl.struct(field.name for field in fields(CallState))
    before, after = (
        run.rows.join(run.scores.by_row().lazy(), on="row_id", maintain_order="left").select(
            *CALL, state.alias(name)
        )
        for name, run in (("before", source), ("after", new))
    )

    def differs(key: str) -> pl.Expr:
        return pl.col("before").struct[key].ne_missing(pl.col("after").struct[key])

    is_recategorised = differs("error_category")
    is_reselected = (
        differs("score") & pl.col("after").struct["selected"] & ~is_recategorised.any().over("row_id")
    )
    rows = (
        before.join(after, on=CALL, maintain_order="left").filter(is_recategorised | is_reselected).collect()
    )
    return [
        Change(row_id, sample, call, CallState(**was), CallState(**now))
        for row_id, sample, call, was, now in rows.rows()
    ]
