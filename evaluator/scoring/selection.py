"""Choosing the call that is a problem's answer. Nothing here sees a reference or a verdict."""

from collections.abc import Sequence
from typing import NamedTuple

from evaluator.scoring.voting import running_winners


class Candidate(NamedTuple):
    """All that a method may know of a call. The fields are named as the columns are."""

    extracted_answer: str | None
    selection_score: float | None
    kept: bool | None


def running_choices(kind: str, candidates: Sequence[Candidate]) -> list[int]:
    """Returns the call that a method selects among the first 1, 2, ... of them. Of equals, the earliest wins."""
    if kind == "majority_vote":
        return running_winners(candidate.extracted_answer for candidate in candidates)
    choices, best = [], 0
    for index, (_, score, is_kept) in enumerate(candidates):
        if is_kept or (kind == "best_of_n" and (score or 0) > (candidates[best].selection_score or 0)):
            best = index
        choices.append(best)
    return choices
