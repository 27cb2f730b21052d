"""How many of a run's verdicts each other scoring rule would change."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evaluator.analysis.outputs.scan import CallRow, is_right
from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.score import corrected

_SETTINGS: list[tuple[str, Any]] = [
    ("tolerance", "rounded"),
    ("generous", True),
    *(("fallback", value) for value in ("stated_answer", "last_number")),
    *(("box", value) for value in ("first", "last", "final_group")),
]


@dataclass(frozen=True)
class RuleEffect:
    key: str
    value: str | bool
    verdicts_changed: int
    gained: int
    lost: int


class OtherRules:
    """A method's selection stays as it is."""

    columns: Sequence[str] = ("has_box",)

    def __init__(self, run: StoredRun) -> None:
        rules = run.rules
        self.where = run.is_scored
        self._changes = Counter[tuple[str, Any, bool]]()
        self._others = {
            (key, value): rules.changed(**{key: value})
            for key, value in _SETTINGS
            if getattr(rules, key) != value and (key != "tolerance" or rules.tolerance == "none")
        }

    def add(self, row: CallRow) -> None:
        answer = row["extracted_answer"]
        was_right = row["correct"]
        has_two_boxes = row["output"].count("\\boxed") + row["output"].count("\\fbox") > 1
        for (key, value), rules in self._others.items():
            if key in ("fallback", "box"):
                can_change = has_two_boxes if key == "box" else not row["has_box"]
                now = is_right(row, rules) if can_change else was_right
            else:
                now = was_right or bool(
                    answer and corrected(row["reference"], answer, row["problem"], row["row_id"], rules)
                )
            self._changes[key, value, now] += now != was_right

    def effects(self) -> list[RuleEffect]:
        """Returns the settings that would change a verdict."""
        counts = {each: [self._changes[*each, now] for now in (True, False)] for each in self._others}
        return [
            RuleEffect(f"scoring.{key}", value, gained + lost, gained, lost)
            for (key, value), (gained, lost) in counts.items()
            if gained or lost
        ]
