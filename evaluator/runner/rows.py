"""The columns of a row that every kind of run fills in the same way."""

from collections.abc import Sequence
from typing import Any

from evaluator.contract.schema import Scoring
from evaluator.data.problems import Problem
from evaluator.runner.strategies.scorers import Scorer
from evaluator.runner.strategies.selection import Candidate, choose
from evaluator.scoring.score import score_output


def problem_columns(problem: Problem) -> dict[str, Any]:
    return {
        "row_id": problem.row_id,
        "subject": problem.subject,
        "level": problem.level,
        "problem": problem.text or None,
        "reference": problem.reference,
        "problem_sha256": problem.sha256 if problem.text else None,
    }


def mark_selected(rows: Sequence[dict[str, Any]], kind: str, scorer: Scorer | None = None) -> None:
    """Of one problem's rows. The method sees only the columns of a `Candidate`."""
    candidates = [Candidate(*map(row.get, Candidate._fields)) for row in rows]  # type: ignore[arg-type]
    choice = choose(kind, rows[0]["problem"], candidates, scorer)
    for index, row in enumerate(rows):
        row["selected"] = index == choice.selected
        row["selection_score"] = None if choice.scores is None else choice.scores[index]


def score_columns(output: str, reference: str, scoring: Scoring) -> dict[str, Any]:
    return vars(score_output(output, reference, fallback=scoring.fallback == "last_number"))
