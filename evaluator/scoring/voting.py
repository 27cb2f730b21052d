"""Majority voting among extracted answers."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from evaluator.verifier import verify
from evaluator.verifier.compare.buckets import buckets
from evaluator.verifier.compare.equivalence import LENIENT_METHODS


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


def vote_winner(answers: Iterable[str | None]) -> int:
    """Returns the first sample of the largest group. Of equal groups the earlier wins; with no votes, sample 0."""
    votes = Counter(group for group in vote_groups(answers) if group is not None)
    return max(votes, key=votes.__getitem__, default=0)


def _agree(first: str, answer: str) -> bool:
    verdict = verify(first, answer)
    return bool(verdict) and verdict.method not in LENIENT_METHODS
