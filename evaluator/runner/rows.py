"""The columns of a row that every kind of run fills in the same way."""

from typing import Any

from evaluator.contract.schema import Scoring
from evaluator.data.problems import Problem
from evaluator.scoring.score import score_output


def answer_row(problem: Problem, output: str, scoring: Scoring) -> dict[str, Any]:
    """A problem's only answer. The caller adds or changes what it knows better."""
    return {
        "row_id": problem.row_id,
        "subject": problem.subject,
        "level": problem.level,
        "problem": problem.text or None,
        "reference": problem.reference,
        "problem_sha256": problem.sha256 if problem.text else None,
        "sample": 0,
        "call_index": 0,
        "role": "answer",
        "selected": True,
        "output": output,
        **score_columns(output, problem.reference, scoring),
    }


def score_columns(output: str, reference: str, scoring: Scoring) -> dict[str, Any]:
    return vars(score_output(output, reference, fallback=scoring.fallback == "last_number"))
