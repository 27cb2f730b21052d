"""A problem, and the choice and order of the problems in a run."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from evaluator.util.hashing import text_sha256, texts_sha256

_INTEGER = re.compile(r"-?[0-9]{1,100}")


@dataclass(frozen=True, slots=True)
class Problem:
    row_id: str
    text: str  # stripped
    reference: str
    subject: str | None = None
    level: int | None = None
    solution: str | None = None  # read only for few-shot examples

    @property
    def sha256(self) -> str:
        return text_sha256(self.text)

    def columns(self) -> dict[str, Any]:
        """Returns what each of its rows in a run says of it."""
        return {
            "row_id": self.row_id,
            "subject": self.subject,
            "level": self.level,
            "problem": self.text or None,
            "reference": self.reference,
            "problem_sha256": self.sha256 if self.text else None,
        }


def select(
    problems: Sequence[Problem], subset: int | None = None, *, shuffled: bool = False
) -> list[Problem]:
    """Returns the first `subset` problems by hash: in that order if `shuffled`, and else by row id."""
    if shuffled or subset is not None:
        problems = sorted(problems, key=lambda problem: (problem.sha256, problem.row_id))[:subset]
    if shuffled:
        return list(problems)
    if all(_INTEGER.fullmatch(problem.row_id) for problem in problems):
        return sorted(problems, key=lambda problem: (int(problem.row_id), problem.row_id))
    return sorted(problems, key=lambda problem: problem.row_id)


def data_hash(problems: Iterable[Problem]) -> str:
    return texts_sha256(part for p in problems for part in (p.row_id, p.text, p.reference))
