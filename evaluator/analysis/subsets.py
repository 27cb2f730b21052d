"""A problem's expected score from k of its n samples, over all subsets of that size. Ties are split evenly.

Each function returns an array whose index is k - 1.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from math import comb
from statistics import fmean

import numpy as np

from evaluator.analysis.scores import Floats
from evaluator.scoring.selection import Candidate
from evaluator.scoring.voting import vote_groups

MOST_SAMPLES = 1024  # Past this, the number of subsets does not fit in a float.

Group = tuple[int, float]  # its number of samples, and the share of them that are right


def best_of_k(candidates: Sequence[Candidate], verdicts: Sequence[bool]) -> Floats:
    scores = (candidate.selection_score or 0 for candidate in candidates)
    wins, no_higher = np.zeros(len(verdicts) + 1), 0
    for size, share in _groups(scores, verdicts):
        wins[: no_higher + 1] -= share * _binomials(no_higher)
        no_higher += size
        wins[: no_higher + 1] += share * _binomials(no_higher)
    return (wins / _binomials(len(verdicts)))[1:].clip(0, 1)


def vote_of_k(candidates: Sequence[Candidate], verdicts: Sequence[bool]) -> Floats:
    groups = _groups(vote_groups(candidate.extracted_answer for candidate in candidates), verdicts)
    return _vote_of_k(tuple(sorted(groups)), len(verdicts))


def _groups(keys: Iterable[float | None], verdicts: Sequence[bool]) -> list[Group]:
    """Groups the samples that have a key, in ascending order of it."""
    members: dict[float, list[bool]] = defaultdict(list)
    for key, verdict in zip(keys, verdicts, strict=True):
        if key is not None:
            members[key].append(verdict)
    return [(len(members[key]), fmean(members[key])) for key in sorted(members)]


@lru_cache(maxsize=4096)
def _vote_of_k(groups: tuple[Group, ...], samples: int) -> Floats:
    wins = np.zeros(samples + 1)
    for index, (size, share) in enumerate(groups):
        for votes in range(1, size + 1) if share else ():
            rivals = [other for place, (other, _) in enumerate(groups) if place != index and other >= votes]
            # The other samples cannot reach that many votes, so any of them may be taken.
            ways = np.convolve(_ways_to_lose(rivals, votes), _binomials(samples - size - sum(rivals)))
            wins[votes : votes + len(ways)] += share * _binomials(size)[votes] * ways
    return (wins / _binomials(samples))[1:].clip(0, 1)


def _ways_to_lose(rivals: Sequence[int], votes: int) -> Floats:
    """Counts the rivals' subsets of each size in which none has more votes. One with t ties counts 1 / (t + 1)."""
    ways: Floats = np.zeros((len(rivals) + 1, len(rivals) * votes + 1))  # by ties, and by size
    ways[0, 0] = 1
    for size in rivals:
        tied = _binomials(size)[votes] * ways[:-1, :-votes]
        # Each row has room for the largest subset, so all rows are convolved as one.
        ways[:] = np.convolve(ways.ravel(), _binomials(size)[:votes])[: ways.size].reshape(ways.shape)
        ways[1:, votes:] += tied
    return np.asarray((1 / np.arange(1, len(rivals) + 2)) @ ways)


@cache
def _binomials(count: int) -> Floats:
    return np.array([float(comb(count, taken)) for taken in range(count + 1)])
