"""Calls that exist already, which a run takes over instead of generating them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from evaluator.engines.interface import Completion
from evaluator.runner.strategies.calls import Attempt, Call
from evaluator.store.folder import RunFolder, python_rows

# In the order of Completion's fields.
_OF_COMPLETION = (
    *("output", "finish_reason", "prompt_sha256", "input_tokens", "output_tokens", "mean_logprob"),
    *("output_token_ids", "output_token_ends", "thinking_tokens"),
)
_OF_CALL = ("sample", "call_index", "role", "kept", "selection_score")


@dataclass(frozen=True)
class StoredCalls:
    finished: Mapping[str, int] = field(
        default_factory=dict
    )  # by row id, the samples that need no more tokens
    read: Callable[[Sequence[str]], Mapping[str, Attempt]] = lambda row_ids: {}
    continues: bool = False  # whether the limit is higher now, so that outputs that were cut off go on
    tokens: Mapping[str, int] = field(default_factory=dict)  # by row id, the output tokens
    seconds: float = 0.0  # the generating time that each problem brings along


def calls_in(folder: RunFolder, *, continues: bool = False) -> StoredCalls:
    """Returns the calls of a run, finished or not."""
    is_finished = (pl.col("role") == "answer") & ((pl.col("finish_reason") != "length") | (not continues))
    with folder.reading():
        rows = folder.scan()
        counts = rows.group_by("row_id").agg(is_finished.sum(), pl.col("output_tokens").sum()).collect()
    finished, tokens = (dict(counts.select("row_id", name).iter_rows()) for name in counts.columns[1:])

    def read(row_ids: Sequence[str]) -> dict[str, Attempt]:
        columns = "row_id", "refinement_end", *_OF_CALL, *_OF_COMPLETION
        with folder.reading():
            table = rows.filter(pl.col("row_id").is_in(row_ids)).select(columns).collect().to_arrow()
        found = (row for batch in table.to_batches() for row in python_rows(batch))
        return {row_id: _attempt(list(calls)) for row_id, calls in groupby(found, itemgetter("row_id"))}

    return StoredCalls(finished, read, continues, tokens)


def calls_of(attempts: Mapping[str, Attempt], *, continues: bool) -> StoredCalls:
    """Returns calls that are in memory."""
    finished = {
        row_id: sum(
            call.role == "answer" and not (continues and call.completion.finish_reason == "length")
            for call in attempt.calls
        )
        for row_id, attempt in attempts.items()
    }
    return StoredCalls(finished, lambda row_ids: {each: attempts[each] for each in row_ids}, continues)


def _attempt(rows: Sequence[Mapping[str, Any]]) -> Attempt:
    calls = [
        Call(Completion(*map(row.__getitem__, _OF_COMPLETION)), *map(row.__getitem__, _OF_CALL))
        for row in rows
    ]
    return Attempt(calls, rows[0]["refinement_end"])
