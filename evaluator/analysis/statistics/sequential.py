"""The paired test, looked at again and again as problems come in. docs/analysis.md gives the reasons.

The error is spent as in Lan and DeMets (1983): after a share t of the problems, at most t² of it.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil, exp, log, sqrt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evaluator.analysis.statistics.paired_test import (
    ALPHA,
    PairedTest,
    has_one_answer_a_side,
    paired_rows,
    paired_test,
)
from evaluator.analysis.statistics.scores import Floats, Scores

_MOST_LOOKS = 20
_LEAST_CHANCE = 0.01  # of a verdict, below which a race gives up
_GRID = 400  # the points in a standard deviation of the final statistic
_LEAST_P = 1e-9


def look_points(problems: int, batch: int, least: int = 1) -> tuple[int, ...]:
    """Returns the numbers of problems at which a race looks: after whole batches, and at the end.

    Looks are `least` problems apart or more, and the last is at least half as far.
    """
    step = batch * ceil(max(problems / _MOST_LOOKS, least) / batch)
    return (*range(step, problems - least // 2, step), problems)


@dataclass(frozen=True)
class SequentialTest:
    looks: tuple[int, ...]
    contestants: int = 1  # They share the error equally, as in Bonferroni's correction.

    def replay(self, baseline: Scores, run: Scores, order: pl.Series) -> tuple[int, PairedTest]:
        """Returns the look at which a race ends on these problems, and its test. It cannot go past them."""
        *earlier, last = (look for look in self.looks if look <= len(order))
        for look in (*earlier, last):
            if test := self.at(
                baseline.in_order(order[:look]), run.in_order(order[:look]), is_last=look == last
            ):
                return look, test
        raise AssertionError("the last look ends every race")

    def at(self, baseline: Scores, run: Scores, *, is_last: bool = False) -> PairedTest | None:
        """Tests the problems up to a look, in the race's order. Returns None if the race should go on."""
        from scipy.special import ndtri

        rows, keys = paired_rows(baseline, run)
        look = self.looks.index(rows.height)
        if has_one_answer_a_side(rows):
            _, first, problem = np.unique(keys.to_numpy(), return_index=True, return_inverse=True)
            changes = rows["right_right"].to_numpy().astype(int) - rows["right"].to_numpy()
            nets = np.bincount(problem, changes).astype(int)
            steps = [
                _sum_of_signs(nets[np.searchsorted(self.looks, first, "right") == at])
                for at in range(look + 1)
            ]
            z = abs(nets.sum()) / sqrt(max(1, nets @ nets))

            def is_verdict(alpha: float) -> bool:
                return bool(abs(nets.sum()) >= self._bounds(steps, alpha)[-1])
        else:
            p_value = paired_test(baseline, run).p_value
            z = -ndtri(p_value / 2)

            def is_verdict(alpha: float) -> bool:
                return p_value < self._levels(alpha)[look]

        if not (is_last or is_verdict(ALPHA)) and self._chance_of_verdict(z, look) >= _LEAST_CHANCE:
            return None
        test = paired_test(baseline, run, looks=self.correction(rows.height))
        return test.corrected_to(max(test.p_value, _least_alpha(is_verdict)))

    def correction(self, problems: int) -> float:
        """Returns by what factor a test at the last look within these problems must be stricter than a single one."""
        return ALPHA / self._levels(ALPHA)[max(0, bisect_right(self.looks, problems) - 1)]

    def _chance_of_verdict(self, z: float, look: int) -> float:
        """Returns the predictive power of Spiegelhalter et al. (1986), with a flat prior."""
        from scipy.special import ndtr, ndtri

        if (share := self.looks[look] / self.looks[-1]) == 1:
            return 0.0
        critical = -ndtri(self._levels(ALPHA)[-1] / 2) * sqrt(share)
        return float(sum(ndtr((side - critical) / sqrt(1 - share)) for side in (z, -z)))

    @cache  # noqa: B019 - It is a few numbers for each schedule.
    def _levels(self, alpha: float) -> list[float]:
        """Returns the p-value that is a verdict at each look, for a statistic that is normal."""
        from scipy.special import ndtr

        spreads = _GRID * np.sqrt(np.array(self.looks) / self.looks[-1])
        steps = [_normal(spread) for spread in np.sqrt(np.diff(spreads**2, prepend=0))]
        return [
            2 * float(ndtr(-bound / at))
            for bound, at in zip(self._bounds(steps, alpha), spreads, strict=True)
        ]

    def _bounds(self, steps: Sequence[Floats], alpha: float) -> list[int]:
        """Returns how far from zero a random walk must be at each look. `steps` are its moves' distributions."""
        going: NDArray[np.floating] = np.ones(1)  # the chance of each position, on paths that have not ended
        spent = 0.0
        bounds = []
        for problems, step in zip(self.looks, steps, strict=False):
            going = np.convolve(going, step)
            allowed = alpha / self.contestants * (problems / self.looks[-1]) ** 2 - spent
            tails = 2 * np.cumsum(going[: len(going) // 2])
            cut = int(np.searchsorted(tails, allowed))
            bounds.append(len(going) // 2 - cut + 1)
            going = going[cut : len(going) - cut]
            spent = spent + (tails[cut - 1] if cut else 0)
        return bounds


def _sum_of_signs(nets: NDArray[np.int_]) -> Floats:
    """Returns the distribution of the changes' sum, if each is as likely to have the other sign."""
    from scipy.special import gammaln

    total: NDArray[np.floating] = np.ones(1)
    for size, count in Counter(np.abs(nets[nets != 0]).tolist()).items():
        ways = gammaln(np.arange(count + 1) + 1)
        part = np.zeros(2 * size * count + 1)
        part[:: 2 * size] = np.exp(ways[-1] - ways - ways[::-1] - count * log(2))
        total = np.convolve(total, part)
    return np.asarray(total, np.float64)


def _normal(spread: float) -> Floats:
    density = np.exp(-((np.arange(-ceil(7 * spread), ceil(7 * spread) + 1) / spread) ** 2) / 2)
    return np.asarray(density / density.sum())


def _least_alpha(is_verdict: Callable[[float], bool]) -> float:
    """Returns the repeated p-value of Jennison and Turnbull (2000): the least error at which this look decides."""
    low, high = (log(_LEAST_P), log(ALPHA) - 1e-9) if is_verdict(ALPHA) else (log(ALPHA), 0.0)
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (low, middle) if is_verdict(exp(middle)) else (middle, high)
    return exp(high)
