"""Statistics for two runs on the same problems. Only the problems on which they disagree carry evidence."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import copysign, sqrt
from statistics import NormalDist, fmean, stdev
from typing import Any

import numpy as np
import polars as pl

from evaluator.analysis.copies import effective_size
from evaluator.analysis.intervals import Z95, t95

ALPHA = 0.05
POWER = 0.8


def paired_test(rows: pl.DataFrame, column: str = "correct") -> dict[str, Any]:
    """Tests a true-or-false column of `side_by_side`. A problem's copies count as one, by their net change."""
    nets = _net_changes(rows, column)
    size = rows.select(effective_size(pl.col("problem_key"))).item()
    rescued, regressed = (int(side.clip(0).sum()) * (size / rows.height) for side in (nets, -nets))
    return {
        "difference": int(nets.sum()) / rows.height,
        "difference_ci95": list(tango_interval(rescued, regressed, size)),
        "p_value": sign_flip_exact(nets.filter(nets != 0).to_list()),
        "detectable_difference": detectable_difference(rescued + regressed, size),
    }


def paired_p_value(rows: pl.DataFrame) -> dict[str, Any]:
    """Is `paired_test` without its intervals, which take most of the time."""
    nets = _net_changes(rows, "correct")
    return {
        "difference": int(nets.sum()) / rows.height,
        "p_value": sign_flip_exact(nets.filter(nets != 0).to_list()),
    }


def _net_changes(rows: pl.DataFrame, column: str) -> pl.Series:
    change = pl.col(f"{column}_right").cast(pl.Int64) - pl.col(column).cast(pl.Int64)
    return rows.group_by("problem_key").agg(net=change.sum())["net"]


def sign_flip_exact(nets: Sequence[int]) -> float:
    """Fisher's (1935) two-sided randomisation test. Where all changes are of one size, it is McNemar's."""
    sizes, gained = Counter(map(abs, nets)), sum(net for net in nets if net > 0)
    if len(sizes) < 2:
        return mcnemar_exact(sum(net > 0 for net in nets), sum(net < 0 for net in nets))
    from scipy.stats import binom

    [(size, count), *others] = sizes.most_common()
    chances = np.zeros(min(gained, sum(map(abs, nets)) - gained) + 1)  # of each total in the smaller tail
    chances[::size] = binom.pmf(range(len(chances[::size])), count, 0.5)
    for size, count in others:
        for _ in range(count):
            chances /= 2
            chances[size:] += chances[: max(0, len(chances) - size)].copy()
    return min(1.0, 2 * float(chances.sum()))


def mcnemar_exact(rescued: int, regressed: int) -> float:
    """McNemar's (1947) test, two-sided, with the binomial distribution in place of chi-squared."""
    from scipy.special import betainc  # It imports in a third of the time of scipy.stats.

    fewer, more = sorted((rescued, regressed))
    return min(1.0, 2 * float(betainc(more, fewer + 1, 0.5))) if fewer != more else 1.0


def tango_interval(rescued: float, regressed: float, problems: float) -> tuple[float, float]:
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
    from scipy.special import stdtr

    mean = fmean(differences)
    if max(differences) - min(differences) < 1e-12:
        return {"difference": mean, "difference_ci95": None, "p_value": None}
    error, freedom = stdev(differences) / sqrt(len(differences)), len(differences) - 1
    return {
        "difference": mean,
        "difference_ci95": [mean + side * t95(freedom) * error for side in (-1, 1)],
        "p_value": 2 * float(stdtr(freedom, -abs(mean) / error)),
    }


def judge(tests: Sequence[dict[str, Any]]) -> None:
    """Gives each test of a family its corrected p-value and its verdict."""
    for test, adjusted in zip(tests, holm([each["p_value"] for each in tests]), strict=True):
        direction = "better" if test["difference"] > 0 else "worse"
        test |= {
            "p_value_holm": adjusted,
            "verdict": direction if adjusted < ALPHA else "not_enough_evidence",
        }


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down correction, as adjusted p-values in the order given."""
    adjusted, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def detectable_difference(discordant: float, problems: float) -> float | None:
    """The smallest true difference that would be found 80% of the time; None if none would.

    It is Connor's (1987) normal approximation, at the observed share of disagreements or at the
    difference itself if that is larger. The exact test needs somewhat more.
    """
    z_power = NormalDist().inv_cdf(POWER)

    def margin(difference: float) -> float:
        share = max(min(1.0, discordant / problems), difference)
        return difference * sqrt(problems) - Z95 * sqrt(share) - z_power * sqrt(share - difference**2)

    return _root(margin, 0, 1, problems) if mcnemar_exact(int(problems), 0) < ALPHA else None


def _root(function: Callable[[float], float], start: float, end: float, problems: float) -> float:
    """Returns where the function turns positive. It may be zero at the start, so the search begins just past it."""
    from scipy.optimize import brentq

    if abs(end - start) < 1e-9:
        return float(end)
    step = copysign(min(0.1 / problems, abs(end - start) / 10), end - start)
    return float(brentq(function, start + step, end, xtol=1e-15))
