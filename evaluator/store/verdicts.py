"""Scoring a stored run again, with only one problem's outputs in memory at a time."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import pyarrow as pa

from evaluator.scoring.calls import READ_COLUMNS, score_calls
from evaluator.scoring.opened_thoughts import shows_opened_thought
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import Score
from evaluator.scoring.selection import Method
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord
from evaluator.store.schema import SCHEMA

CALL = ("row_id", "sample", "call_index")
WRITTEN = (
    "selected",
    "selection_score",
    "scorer_tokens",
    "thinking_tokens",
    *(field.name for field in fields(Score)),
)
_SCHEMA = pa.schema(map(SCHEMA.field, (*CALL, *WRITTEN)))
_ROWS_AT_ONCE = 4096

Rows = list[dict[str, Any]]


def opens_thought(folder: RunFolder, record: RunRecord, rules: ScoringRules) -> bool:
    """Returns whether a run's prompts opened the thought. If its record does not say, its outputs tell."""
    if record.opens_thought is not None:
        return record.opens_thought
    rows = (row for batch in folder.read_rows(["output", "finish_reason"]) for row in batch)
    return shows_opened_thought(rules.thought, ((row["output"], row["finish_reason"]) for row in rows))


def new_verdicts(
    folder: RunFolder, rules: ScoringRules, method: Method, prepare: Callable[[Rows], None] | None = None
) -> pa.Table:
    """Returns the keys and the scoring columns of every row. `prepare` may change a problem's rows first."""
    done: list[pa.Table] = []
    held: Rows = []
    for rows in folder.read_problems(
        [*CALL[1:], *READ_COLUMNS, "scorer_tokens", "mean_logprob", "imported_score"]
    ):
        if prepare:
            prepare(rows)
        score_calls(rows, rules, method)
        held += ({name: row.get(name) for name in _SCHEMA.names} for row in rows)
        if len(held) >= _ROWS_AT_ONCE:
            done.append(pa.Table.from_pylist(held, _SCHEMA))
            held = []
    return pa.concat_tables([*done, pa.Table.from_pylist(held, _SCHEMA)])
