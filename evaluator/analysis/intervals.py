"""Confidence intervals."""

from math import sqrt
from statistics import NormalDist

Z95 = NormalDist().inv_cdf(0.975)


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's (1927) 95% score interval for a proportion, with no continuity correction."""
    centre = (successes + Z95**2 / 2) / (trials + Z95**2)
    half = Z95 * sqrt(successes * (trials - successes) / trials + Z95**2 / 4) / (trials + Z95**2)
    return (0.0 if successes == 0 else centre - half, 1.0 if successes == trials else centre + half)
