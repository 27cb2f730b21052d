"""A problem's expected score from k of its n samples, over all subsets of that size. Ties are split evenly.

Each function returns an array whose index is k - 1.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import permutations
from math import comb, factorial
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from evaluator.analysis.statistics.scores import Floats
from evaluator.scoring.selection import Candidate, scores_of
from evaluator.scoring.voting import vote_groups, vote_weights

MOST_SAMPLES = 1024  # Past this, the number of subsets does not fit in a float.

_ORDERS = 1024
Tally = tuple[int, float]  # its number of samples, and the share of them that are right


def best_of_k(candidates: Sequence[Candidate], verdicts: Sequence[bool]) -> Floats:
    scores = scores_of(candidates)
    wins = np.zeros(len(verdicts) + 1)
    no_higher = 0
    for size, share in _groups(scores, verdicts):
        wins[: no_higher + 1] -= share * _binomials(no_higher)
        no_higher += size
        wins[: no_higher + 1] += share * _binomials(no_higher)
    return (wins / _binomials(len(verdicts)))[1:].clip(0, 1)


def vote_of_k(candidates: Sequence[Candidate], verdicts: Sequence[bool]) -> Floats:
    if spread := np.ptp(scores := np.array(scores_of(candidates))):
        # Tie-break weights sum to under 1, so they never outweigh a vote.
        return _by_weight(candidates, verdicts, 1 + (scores - scores.min()) / spread / (len(scores) + 1))
    groups = _groups(vote_groups(candidate.extracted_answer for candidate in candidates), verdicts)
    return _vote_of_k(tuple(sorted(groups)), len(verdicts))


def weighted_vote_of_k(candidates: Sequence[Candidate], verdicts: Sequence[bool]) -> Floats:
    return _by_weight(candidates, verdicts, np.array(vote_weights(scores_of(candidates))))


def _by_weight(candidates: Sequence[Candidate], verdicts: Sequence[bool], weights: Floats) -> Floats:
    """Returns the accuracy of a weighted vote for each number of samples."""
    # Unequal weights have no closed form, so the subsets are the first k samples of fixed orders.
    count = len(verdicts)
    found = vote_groups(candidate.extracted_answer for candidate in candidates)
    firsts, groups = np.unique([-1 if group is None else group for group in found], return_inverse=True)
    is_right = np.array([first >= 0 and verdicts[first] for first in firsts])
    weights = np.where(firsts[groups] < 0, 0, weights.clip(1e-300))
    orders = _orders(count)
    totals = np.zeros((len(orders), len(firsts)))
    wins = np.zeros(count)
    for k, samples in enumerate(orders.T):
        totals[np.arange(len(orders)), groups[samples]] += weights[samples]
        leaders = (totals == totals.max(1, keepdims=True)) & (totals > 0)
        wins[k] = ((leaders & is_right).sum(1) / leaders.sum(1).clip(1)).mean()
    return wins


@cache
def _orders(count: int) -> NDArray[np.int_]:
    """Returns the orders in which samples are taken."""
    # Of many samples, each random order comes in all its rotations, so that every sample is in as many subsets.
    if factorial(count) <= _ORDERS:
        return np.array(list(permutations(range(count))))
    random = np.random.default_rng(0)
    orders = [random.permutation(count) for _ in range(max(1, _ORDERS // count))]
    return np.array([np.roll(order, shift) for order in orders for shift in range(count)])


def _groups(keys: Iterable[float | None], verdicts: Sequence[bool]) -> list[Tally]:
    """Groups the samples that have a key, in ascending order of it."""
    members: dict[float, list[bool]] = defaultdict(list)
    for key, verdict in zip(keys, verdicts, strict=True):
        if key is not None:
            members[key].append(verdict)
    return [(len(members[key]), fmean(members[key])) for key in sorted(members)]


@lru_cache(maxsize=4096)
def _vote_of_k(groups: tuple[Tally, ...], samples: int) -> Floats:
    wins = np.zeros(samples + 1)
    for index, (size, share) in enumerate(groups):
        if share:
            for votes in range(1, size + 1):
                rivals = [
                    other for place, (other, _) in enumerate(groups) if place != index and other >= votes
                ]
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
