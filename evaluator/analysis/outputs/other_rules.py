"""How many of a run's verdicts each other scoring rule would change."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import SCORED_COLUMNS, corrected, score_row

_ROWS_AT_ONCE = 256
_HAS_TWO_BOXES = pl.col("output").str.count_matches(r"\\(?:boxed|fbox)") > 1
_IS_WRONG = ~pl.col("correct") & pl.col("extracted_answer").is_not_null()
# Each setting, with the rows whose verdict it can change.
_SETTINGS: list[tuple[str, Any, pl.Expr]] = [
    ("tolerance", "rounded", _IS_WRONG),
    ("generous", True, _IS_WRONG),
    ("fallback", "stated_answer", ~pl.col("has_box")),
    ("fallback", "last_number", ~pl.col("has_box")),
    ("box", "first", _HAS_TWO_BOXES),
    ("box", "last", _HAS_TWO_BOXES),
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
        other, gained, lost = rules.changed(**{key: value}), 0, 0
        # Only a rule of extraction needs the whole output.
        extracts = key in ("fallback", "box")
        columns = SCORED_COLUMNS if extracts else ("row_id", "reference", "extracted_answer", "problem")
        for batch in (
            scored.filter(can_change).select(*columns, "correct").collect_batches(chunk_size=_ROWS_AT_ONCE)
        ):
            for row in batch.iter_rows(named=True):
                is_right = score_row(row, other).correct if extracts else _is_right(row, other)
                gained, lost = gained + (is_right > row["correct"]), lost + (is_right < row["correct"])
        if gained or lost:
            found.append(RuleEffect(f"scoring.{key}", value, gained + lost, gained, lost))
    return found


def _is_right(row: Mapping[str, Any], rules: ScoringRules) -> bool:
    return bool(corrected(row["reference"], row["extracted_answer"], row["problem"], row["row_id"], rules))
