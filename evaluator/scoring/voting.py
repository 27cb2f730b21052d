"""Voting among extracted answers."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from math import exp, fsum

from evaluator.scoring.judging.judge import judge
from evaluator.scoring.prose.announced import COMMA_PAIR
from evaluator.verifier.compare.buckets import buckets
from evaluator.verifier.compare.outcome import LENIENT_METHODS


def vote_groups(answers: Iterable[str | None]) -> list[int | None]:
    """Returns for each sample the first sample of its group, or None if it has no answer.

    Equivalence is not transitive, so an answer joins the first group whose first member it matches.
    """
    texts = list(answers)
    group_of: dict[str, int] = {}
    groups_in: defaultdict[Hashable, list[int]] = defaultdict(list)
    for sample, answer in enumerate(texts):
        if answer is not None and answer not in group_of:
            keys = [
                *buckets(answer),
                *(buckets(answer.replace(",", ".")) if COMMA_PAIR.fullmatch(answer) else ()),
            ]
            near = sorted({group for key in keys for group in groups_in.get(key, ())})
            group_of[answer] = next((first for first in near if _agree(str(texts[first]), answer)), sample)
            if group_of[answer] == sample:
                for key in keys:
                    groups_in[key].append(sample)
    return [None if answer is None else group_of[answer] for answer in texts]


def vote_winner(answers: Iterable[str | None], *tallies: Sequence[float]) -> int:
    """Returns the first sample of the largest group or, given tallies, of that with the highest sums.

    A later tally breaks an earlier one's ties, and then the earlier group wins. With no answers, it is sample 0.
    """
    members = defaultdict(list)
    for sample, group in enumerate(vote_groups(answers)):
        if group is not None:
            members[group].append(sample)

    def rank(group: int) -> list[float]:
        return [fsum(each[at] for at in members[group]) for each in tallies] or [len(members[group])]

    return max(members, key=rank, default=0)


def vote_weights(scores: Sequence[float]) -> list[float]:
    """Returns a problem's scores as weights. If any is negative, each is put through the logistic function."""
    if min(scores) >= 0:
        return list(scores)
    return [exp(min(score, 0)) / (1 + exp(-abs(score))) for score in scores]


def _agree(first: str, answer: str) -> bool:
    verdict = judge(first, answer)
    return bool(verdict) and verdict.method not in LENIENT_METHODS
