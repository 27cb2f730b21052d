"""How many of a run's verdicts each other scoring rule would change."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl

from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import score
from evaluator.verifier import verify

_ROWS_AT_ONCE = 256
_HAS_TWO_BOXES = pl.col("output").str.count_matches(r"\\(?:boxed|fbox)") > 1
_IS_WRONG = ~pl.col("correct") & pl.col("extracted_answer").is_not_null()
# Each setting, with the rows whose verdict it can change.
_SETTINGS: list[tuple[str, Any, pl.Expr]] = [
    ("tolerance", "rounded", _IS_WRONG),
    ("generous", True, _IS_WRONG),
    ("fallback", "stated_answer", ~pl.col("has_box")),
    ("box", "first", _HAS_TWO_BOXES),
    ("box", "final_group", _HAS_TWO_BOXES),
]


@dataclass(frozen=True)
class RuleEffect:
    key: str
    value: str | bool
    verdicts_changed: int
    gained: int
    lost: int


def other_rules(scored: pl.LazyFrame, rules: ScoringRules) -> list[RuleEffect]:
    """Returns the settings that would change the verdict on a scored answer. A method's selection stays."""
    found = []
    for key, value, can_change in _SETTINGS:
        if getattr(rules, key) == value or (key == "tolerance" and rules.tolerance != "none"):
            continue
        column, is_right = _judge(key, rules.changed(**{key: value}))
        gained = lost = 0
        rows = scored.filter(can_change).select(column, "reference", "correct")
        for batch in rows.collect_batches(chunk_size=_ROWS_AT_ONCE):
            for text, reference, was_right in batch.iter_rows():
                if is_right(text, reference) != was_right:
                    gained, lost = gained + (not was_right), lost + was_right
        if gained or lost:
            found.append(RuleEffect(f"scoring.{key}", value, gained + lost, gained, lost))
    return found


def _judge(key: str, rules: ScoringRules) -> tuple[str, Callable[[str, str], bool]]:
    """Returns the column to read and the verdict on it. Only a rule of extraction needs the whole output."""
    if key in ("tolerance", "generous"):
        return "extracted_answer", cache(
            lambda answer, reference: bool(verify(reference, answer, rules.tolerance, rules.generous))
        )
    return "output", lambda output, reference: score(output, reference, rules).correct
