"""Statistics for two runs on the same problems. Only the problems on which they disagree carry evidence."""

from collections.abc import Callable, Sequence
from math import copysign, sqrt
from statistics import NormalDist, fmean
from typing import Any

from evaluator.analysis.intervals import Z95

ALPHA = 0.05
POWER = 0.8


def mcnemar_exact(rescued: int, regressed: int) -> float:
    """McNemar's (1947) test, two-sided, with the binomial distribution in place of chi-squared."""
    from scipy.stats import binomtest

    return float(binomtest(rescued, rescued + regressed).pvalue) if rescued != regressed else 1.0


def tango_interval(rescued: int, regressed: int, problems: int) -> tuple[float, float]:
    """Tango's (1998) 95% score interval for the difference in accuracy."""

    def excess(difference: float) -> float:
        # The likeliest share of regressed problems, given this difference, solves a quadratic.
        linear = -rescued - regressed + (2 * problems - rescued + regressed) * difference
        constant = -regressed * difference * (1 - difference)
        share = (sqrt(max(0.0, linear**2 - 8 * problems * constant)) - linear) / (4 * problems)
        variance = problems * (2 * share + difference * (1 - difference))
        return (rescued - regressed - problems * difference) ** 2 - Z95**2 * variance

    observed = (rescued - regressed) / problems
    return _root(excess, observed, -1, problems), _root(excess, observed, 1, problems)


def paired_means(differences: Sequence[float]) -> dict[str, Any]:
    """Student's paired t-test. If every problem differs alike, it has no spread to go by, and says nothing."""
    from scipy.stats import ttest_1samp

    mean = fmean(differences)
    if max(differences) - min(differences) < 1e-12:
        return {"difference": mean, "difference_ci95": None, "p_value": None}
    test = ttest_1samp(differences, 0)
    return {
        "difference": mean,
        "difference_ci95": list(map(float, test.confidence_interval())),
        "p_value": float(test.pvalue),
    }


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

    def margin(difference: float) -> float:
        share = max(discordant / problems, difference)
        return difference * sqrt(problems) - Z95 * sqrt(share) - z_power * sqrt(share - difference**2)

    return _root(margin, 0, 1, problems) if mcnemar_exact(problems, 0) < ALPHA else None


def _root(function: Callable[[float], float], start: float, end: float, problems: int) -> float:
    """Returns where the function turns positive. It may be zero at the start, so the search begins just past it."""
    from scipy.optimize import brentq

    if start == end:
        return float(end)
    return float(brentq(function, start + copysign(0.1 / problems, end - start), end, xtol=1e-15))
