"""Majority voting among extracted answers."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from evaluator.scoring.verifier import verify
from evaluator.scoring.verifier.buckets import buckets
from evaluator.scoring.verifier.equivalence import LENIENT_METHODS


def running_winners(answers: Iterable[str | None]) -> list[int]:
    """The sample that wins the vote among the first 1, 2, ... of them.

    Equivalence is not transitive, so an answer joins the first group whose first member it matches. That
    member stands for the group, and of equal groups the earlier wins. With no votes, sample 0 does.
    """
    texts, winners, winner = list(answers), [], 0
    group_of: dict[str, int] = {}  # Each group goes by its first sample.
    groups_in: defaultdict[Hashable, list[int]] = defaultdict(list)
    votes: Counter[int] = Counter()
    for sample, answer in enumerate(texts):
        if answer is not None:
            if answer not in group_of:
                keys = buckets(answer)
                near = sorted({group for key in keys for group in groups_in.get(key, ())})
                group_of[answer] = next(
                    (first for first in near if _agree(str(texts[first]), answer)), sample
                )
                for key in keys if group_of[answer] == sample else ():
                    groups_in[key].append(sample)
            group = group_of[answer]
            votes[group] += 1
            if (votes[group], -group) > (votes[winner], -winner):
                winner = group
        winners.append(winner)
    return winners


def _agree(first: str, answer: str) -> bool:
    verdict = verify(first, answer)
    return bool(verdict) and verdict.method not in LENIENT_METHODS
