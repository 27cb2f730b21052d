"""Majority voting among extracted answers."""

from collections.abc import Iterable

from evaluator.scoring.verifier import verify
from evaluator.scoring.verifier.equivalence import LENIENT_METHODS


def running_winners(answers: Iterable[str | None]) -> list[int]:
    """The sample that wins the vote among the first 1, 2, ... of them.

    Equivalence is not transitive, so an answer joins the first group whose first member it matches. That
    member stands for the group, and of equal groups the earlier wins. With no votes, sample 0 does.
    """
    firsts: dict[str, int] = {}  # each group's first answer, and its sample
    votes: dict[int, int] = {}
    winners = []
    for sample, answer in enumerate(answers):
        if answer is not None:
            group = next((first for text, first in firsts.items() if _agree(text, answer)), sample)
            if group == sample:
                firsts[answer] = sample
            votes[group] = votes.get(group, 0) + 1
        winners.append(max(votes, key=votes.__getitem__, default=0))
    return winners


def _agree(first: str, answer: str) -> bool:
    if first == answer:
        return True
    verdict = verify(first, answer)
    return bool(verdict) and verdict.method not in LENIENT_METHODS
