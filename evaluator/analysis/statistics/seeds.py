"""The error of a difference between two groups of runs, where both the seeds and the problems are random."""

from math import fsum, sqrt

import numpy as np
import polars as pl

from evaluator.analysis.statistics.scores import Floats, sums_by_problem


def error_over_seeds(before: Floats, after: Floats, weights: Floats, keys: pl.Series) -> tuple[float, float]:
    """Returns the standard error of the difference in means, and its degrees of freedom.

    Each side has a row for each seed and a column for each problem. Seeds and problems are crossed, so the variance is
    that between the seeds plus that between the problems, less the noise that is in both (Clark, 1973). A side with
    one run is taken to vary as the other does.
    """
    sides = [
        np.array([sums_by_problem(keys, weights * seed)[0] for seed in side]) for side in (before, after)
    ]
    [shares], counts = sums_by_problem(keys, weights), np.array([len(side) for side in sides])
    if len(shares) < 2:
        return np.inf, 1.0

    def between_problems(values: Floats) -> float:
        return fsum((values - shares * values.sum()) ** 2 / (1 - shares))

    def of_means(sums_of_squares: list[float]) -> tuple[float, float]:
        """Takes the larger of Student's pooled variance and Welch's, with the fewer degrees of freedom."""
        pooled = sum(sums_of_squares) / (counts.sum() - 2) * (1 / counts).sum()
        if counts.min() == 1 or not pooled:
            return pooled, counts.sum() - 2
        own = np.array(sums_of_squares) / (counts - 1) / counts
        return max(pooled, own.sum()), own.sum() ** 2 / (own**2 / (counts - 1)).sum()

    seeds, freedom = of_means([len(side) * side.sum(1).var() for side in sides])
    noise, _ = of_means([sum(map(between_problems, side - side.mean(0))) for side in sides])
    problems = between_problems(sides[1].mean(0) - sides[0].mean(0))
    seeds, rest = max(seeds, noise), max(0.0, problems - noise)
    if not seeds + rest:
        return 0.0, freedom
    # Satterthwaite's rule would trust a few seeds that agree by chance, so each part keeps its own uncertainty.
    problem_freedom = fsum(shares**2) ** 2 / fsum(shares**4) - 1
    return sqrt(seeds + rest), (seeds + rest) / (seeds / freedom + rest / max(1, problem_freedom))
