"""Scoring all the calls of one problem, for a run and for a rescore alike."""

from collections.abc import Sequence
from typing import Any

from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import score
from evaluator.scoring.selection import Candidate, running_choices

READ_COLUMNS = ("role", "output", "reference", "selection_score", "kept")


def score_calls(rows: Sequence[dict[str, Any]], rules: ScoringRules, kind: str) -> None:
    """Fills in the scoring columns of one problem's rows, and marks the row that the method selects."""
    for row in rows:
        if row["role"] != "critique":
            row.update(vars(score(row["output"], row["reference"], rules)))
    candidates = [Candidate(row.get("extracted_answer"), row["selection_score"], row["kept"]) for row in rows]
    selected = running_choices(kind, candidates)[-1]
    for index, row in enumerate(rows):
        row["selected"] = index == selected
