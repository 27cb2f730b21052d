"""The error of a difference between two groups of runs, where both the seeds and the problems are random."""

from math import fsum, sqrt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evaluator.analysis.statistics.scores import Floats, sums_by_problem


def error_over_seeds(before: Floats, after: Floats, weights: Floats, keys: pl.Series) -> tuple[float, float]:
    """Returns the standard error of the difference in means, and its degrees of freedom.

    Each side has a row for each seed and a column for each problem. Seeds and problems are crossed, so the variance is
    that between the seeds plus that between the problems, less the noise that is in both (Clark, 1973). A side with
    one row is one model, and adds no variance of seeds.
    """
    sides = [
        np.array([sums_by_problem(keys, weights * seed)[0] for seed in side]) for side in (before, after)
    ]
    [shares] = sums_by_problem(keys, weights)
    if len(shares) < 2:
        return np.inf, 1.0

    def between_problems(values: Floats) -> float:
        return fsum((values - shares * values.sum()) ** 2 / (1 - shares))

    recipes = [side for side in sides if len(side) > 1]
    counts = np.array([len(side) for side in recipes])
    noises = np.array([sum(map(between_problems, side - side.mean(0))) / (len(side) - 1) for side in recipes])
    # Seeds that agree by chance still differ by their own noise.
    spreads = np.maximum([side.sum(1).var(ddof=1) for side in recipes], noises)
    seeds, freedom = _of_means(spreads, counts)
    noise, _ = _of_means(noises, counts)
    rest = max(0.0, between_problems(sides[1].mean(0) - sides[0].mean(0)) - noise)
    if not seeds + rest:
        return 0.0, freedom
    # Satterthwaite's rule would trust a few seeds that agree by chance, so each part keeps its own uncertainty.
    problem_freedom = fsum(shares**2) ** 2 / fsum(shares**4) - 1
    return sqrt(seeds + rest), (seeds + rest) / (seeds / freedom + rest / max(1, problem_freedom))


def _of_means(variances: Floats, counts: NDArray[np.int_]) -> tuple[float, float]:
    """Returns the larger of Student's pooled variance of the means and Welch's, with Welch's degrees of freedom."""
    own = variances / counts
    freedoms = counts - 1
    if not own.sum():
        return 0.0, float(freedoms.sum())
    pooled = (variances * freedoms).sum() / freedoms.sum() * (1 / counts).sum()
    return max(pooled, own.sum()), own.sum() ** 2 / (own**2 / freedoms).sum()
