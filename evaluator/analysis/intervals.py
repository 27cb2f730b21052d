"""Confidence intervals."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean, variance
from typing import Any

Z95 = NormalDist().inv_cdf(0.975)


def wilson_interval(successes: float, trials: float) -> tuple[float, float]:
    """Wilson's (1927) 95% score interval for a proportion, with no continuity correction."""
    centre = (successes + Z95**2 / 2) / (trials + Z95**2)
    half = Z95 * sqrt(successes * (trials - successes) / trials + Z95**2 / 4) / (trials + Z95**2)
    return (0.0 if successes == 0 else centre - half, 1.0 if successes == trials else centre + half)


def accuracy_figures(correct: int, rows: int, size: float) -> dict[str, Any]:
    """`size` is the effective number of problems, which is `rows` unless some are copies."""
    interval = wilson_interval(size if correct == rows else correct * (size / rows), size)
    return {"correct": correct, "accuracy": correct / rows, "accuracy_ci95": list(interval)}


def clustered_interval(means: Sequence[float], samples: int) -> tuple[float, float]:
    """For the mean of the problems' own accuracies, whose samples are not independent.

    It is Wilson's interval at the effective sample size of Korn and Graubard (1998), who use Clopper and
    Pearson's. That size is kept between the number of problems and the number of samples.
    """
    count, mean = len(means), fmean(means)
    size = float(count)
    if count > 1 and (spread := variance(means)) > 0:
        size = mean * (1 - mean) * count / spread * (Z95 / t95(count - 1)) ** 2
        size = min(max(size, count), samples)
    return wilson_interval(mean * size, size)


def t95(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 0.975))
