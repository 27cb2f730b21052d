"""Statistics for two runs on the same problems. Only the problems on which they disagree carry evidence."""

from collections.abc import Callable, Sequence
from math import sqrt
from statistics import NormalDist, fmean, stdev
from typing import Any

from evaluator.analysis.intervals import Z95, t95

ALPHA = 0.05
POWER = 0.8


def mcnemar_exact(rescued: int, regressed: int) -> float:
    """McNemar's (1947) test, two-sided, with the binomial distribution in place of chi-squared."""
    from scipy.special import bdtr

    return (
        min(1.0, 2 * float(bdtr(min(rescued, regressed), rescued + regressed, 0.5)))
        if rescued != regressed
        else 1.0
    )


def tango_interval(rescued: int, regressed: int, problems: int) -> tuple[float, float]:
    """Tango's (1998) 95% score interval for the difference in accuracy."""

    def is_rejected(difference: float) -> bool:
        # The likeliest share of regressed problems, given this difference, solves a quadratic.
        linear = -rescued - regressed + (2 * problems - rescued + regressed) * difference
        constant = -regressed * difference * (1 - difference)
        share = (sqrt(max(0.0, linear**2 - 8 * problems * constant)) - linear) / (4 * problems)
        variance = problems * (2 * share + difference * (1 - difference))
        return (rescued - regressed - problems * difference) ** 2 > Z95**2 * variance

    observed = (rescued - regressed) / problems
    return _boundary(is_rejected, observed, -1), _boundary(is_rejected, observed, 1)


def paired_means(differences: Sequence[float]) -> dict[str, Any]:
    """Student's paired t-test. If every problem differs alike, it has no spread to go by, and says nothing."""
    from scipy.special import stdtr

    mean, count = fmean(differences), len(differences)
    error = stdev(differences) / sqrt(count) if count > 1 else 0.0
    if error < 1e-12:
        return {"difference": mean, "difference_ci95": None, "p_value": None}
    half = t95(count - 1) * error
    p_value = 2 * float(stdtr(count - 1, -abs(mean) / error))
    return {"difference": mean, "difference_ci95": [mean - half, mean + half], "p_value": p_value}


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down correction, as adjusted p-values in the order given."""
    adjusted, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def detectable_difference(discordant: int, problems: int) -> float | None:
    """The smallest true difference that would be found 80% of the time; None if none would.

    It is Connor's (1987) normal approximation, at the observed share of disagreements or at the
    difference itself if that is larger. The exact test needs somewhat more.
    """
    z_power = NormalDist().inv_cdf(POWER)

    def is_detected(difference: float) -> bool:
        share = max(discordant / problems, difference)
        return difference * sqrt(problems) > Z95 * sqrt(share) + z_power * sqrt(share - difference**2)

    return _boundary(is_detected, 0, 1) if mcnemar_exact(problems, 0) < ALPHA else None


def _boundary(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(60):
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if holds(middle) else (middle, outside)
    return outside
