"""The columns of a row that every kind of run fills in the same way."""

from typing import Any

from evaluator.data.problems.problem import Problem


def problem_columns(problem: Problem) -> dict[str, Any]:
    return {
        "row_id": problem.row_id,
        "subject": problem.subject,
        "level": problem.level,
        "problem": problem.text or None,
        "reference": problem.reference,
        "problem_sha256": problem.sha256 if problem.text else None,
    }
