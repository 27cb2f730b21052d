"""Majority voting among extracted answers."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from evaluator.scoring.verifier import verify
from evaluator.scoring.verifier.buckets import buckets
from evaluator.scoring.verifier.equivalence import LENIENT_METHODS


def vote_groups(answers: Iterable[str | None]) -> list[int | None]:
    """Returns for each sample the first sample of its group, or None if it has no answer.

    Equivalence is not transitive, so an answer joins the first group whose first member it matches.
    """
    texts = list(answers)
    group_of: dict[str, int] = {}
    groups_in: defaultdict[Hashable, list[int]] = defaultdict(list)
    for sample, answer in enumerate(texts):
        if answer is not None and answer not in group_of:
            keys = buckets(answer)
            near = sorted({group for key in keys for group in groups_in.get(key, ())})
            group_of[answer] = next((first for first in near if _agree(str(texts[first]), answer)), sample)
            for key in keys if group_of[answer] == sample else ():
                groups_in[key].append(sample)
    return [None if answer is None else group_of[answer] for answer in texts]


def running_winners(answers: Iterable[str | None]) -> list[int]:
    """Returns the sample that wins the vote among the first 1, 2, ... of them.

    Of equal groups the earlier wins. With no votes, sample 0 does.
    """
    winners, winner = [], 0
    votes: Counter[int] = Counter()
    for group in vote_groups(answers):
        if group is not None:
            votes[group] += 1
            if (votes[group], -group) > (votes[winner], -winner):
                winner = group
        winners.append(winner)
    return winners


def _agree(first: str, answer: str) -> bool:
    verdict = verify(first, answer)
    return bool(verdict) and verdict.method not in LENIENT_METHODS
