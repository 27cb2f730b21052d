"""The one test of whether two runs' scores differ on the same problems. docs/analysis.md gives the reasons."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import copysign, fsum, sqrt
from statistics import NormalDist
from typing import Literal

import numpy as np
import polars as pl

from evaluator.analysis.statistics.scores import (
    PROBLEM_KEY,
    Z95,
    Floats,
    Interval,
    Scores,
    row_weights,
    score_interval,
    sums_by_problem,
)
from evaluator.analysis.statistics.seeds import error_over_seeds

ALPHA = 0.05
POWER = 0.8
_Z_POWER = NormalDist().inv_cdf(POWER)

Verdict = Literal["better", "worse", "not_enough_evidence"]


@dataclass(frozen=True)
class PairedTest:
    """`difference` is the run's accuracy less the baseline's. The verdict goes by `p_value_holm`."""

    test: Literal["mcnemar", "sign_flip", "paired_t", "seeds"]
    difference: float
    difference_ci95: Interval
    detectable_difference: float | None  # the smallest true difference that is found 80% of the time
    p_value: float
    p_value_holm: float = 1.0
    verdict: Verdict = "not_enough_evidence"

    def corrected_to(self, p_value: float) -> "PairedTest":
        direction: Verdict = "better" if self.difference > 0 else "worse"
        verdict = direction if p_value < ALPHA else "not_enough_evidence"
        return replace(self, p_value_holm=min(1.0, p_value), verdict=verdict)


def paired_test(baseline: Scores, run: Scores, *, looks: float = 1) -> PairedTest:
    """Tests whether two scores differ, problem by problem.

    Both must be of the same problems. For one of `looks` planned tests, it applies Bonferroni's correction.
    """
    rows, keys = paired_rows(baseline, run)
    if baseline.seeds or run.seeds:
        test = seeds_test(by_seed(baseline, rows), by_seed(run, rows), rows, keys, ALPHA / looks)
    elif has_one_answer_a_side(rows):
        test = _exact_test(rows, keys, ALPHA / looks)
    else:
        test = _t_test(rows, keys, ALPHA / looks)
    if test.test in ("seeds", "paired_t"):  # The same figure, without the rounding of a long sum.
        test = replace(test, difference=run.accuracy - baseline.accuracy)
    return test.corrected_to(test.p_value * looks)


def paired_rows(baseline: Scores, run: Scores) -> tuple[pl.DataFrame, pl.Series]:
    """Returns both runs' tallies in the baseline's order, and for each row a key that copies of a problem share."""
    rows = baseline.problems.join(run.problems, on=["part", "row_id"], maintain_order="left")
    return rows, rows.with_columns(pl.coalesce("text_hash", "text_hash_right")).select(
        PROBLEM_KEY
    ).to_series()


def by_seed(scores: Scores, rows: pl.DataFrame) -> Floats:
    """Returns the scores of each run of a group, or of a single run, on these problems in their order."""
    order = rows.select("part", "row_id")
    runs = (
        order.join(each.problems, on=order.columns, maintain_order="left")
        for each in scores.seeds or [scores]
    )
    return np.array([(each["right"] / each["answers"]).to_numpy() for each in runs])


def has_one_answer_a_side(rows: pl.DataFrame) -> bool:
    return bool(
        (rows["answers"] == 1).all() and (rows["answers_right"] == 1).all() and not rows["part"].max()
    )


def with_holm(tests: Sequence[PairedTest], family: int = 0) -> list[PairedTest]:
    """Applies Holm's (1979) step-down correction to tests, which may be a part of a larger `family`."""
    corrected = list(tests)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(tests)), key=lambda index: tests[index].p_value)):
        highest = max(highest, ((family or len(tests)) - rank) * tests[index].p_value)
        corrected[index] = tests[index].corrected_to(highest)
    return corrected


def _exact_test(rows: pl.DataFrame, keys: pl.Series, alpha: float) -> PairedTest:
    """Tests single answers exactly. A problem's copies count as one, by their net change."""
    changes = rows["right_right"].to_numpy().astype(float) - rows["right"].to_numpy()
    shares, nets = sums_by_problem(keys, row_weights(rows), changes)
    size = 1 / fsum(shares**2) if len(nets) < rows.height else rows.height
    rescued, regressed = (float(side.clip(0).sum()) * size / rows.height for side in (nets, -nets))
    return PairedTest(
        "mcnemar" if len(nets) == rows.height else "sign_flip",
        float(nets.sum()) / rows.height,
        tango_interval(rescued, regressed, size, NormalDist().inv_cdf(1 - alpha / 2)),
        _detectable_difference(rescued + regressed, size),
        sign_flip_p_value(nets[nets != 0].astype(int).tolist()),
    )


def _t_test(rows: pl.DataFrame, keys: pl.Series, alpha: float) -> PairedTest:
    before, asked_before, after, asked_after = (
        rows[name].to_numpy().astype(float) for name in ("right", "answers", "right_right", "answers_right")
    )
    # The run with fewer samples often has no right answer at all, and then shows none of its own noise.
    asked = asked_before + asked_after
    right = before + after
    noise = (
        right
        * (asked - right)
        / (asked - 1)
        / asked_before
        / asked_after
        * (asked_before != asked_after).any()
    )
    return mean_test(after / asked_after - before / asked_before, noise, rows, keys, alpha)


def mean_test(
    changes: Floats, noise: Floats, rows: pl.DataFrame, keys: pl.Series, alpha: float
) -> PairedTest:
    """Applies Student's test to each problem's change, with Bell and McCaffrey's (2002) variance for weights.

    The variance is at least `noise`, which is what sampling would give each problem if the models were equal.
    """
    weights = row_weights(rows)
    shares, sums = sums_by_problem(keys, weights, weights * changes)
    mean = fsum(sums)
    if len(shares) < 2:
        return PairedTest("paired_t", mean, (-1.0, 1.0), None, 1.0)
    variance = max(fsum((sums - shares * mean) ** 2 / (1 - shares)), fsum(weights**2 * noise))
    freedom = fsum(shares**2) ** 2 / fsum(shares**4) - 1
    return _student(mean, sqrt(variance), freedom, freedom, alpha)


def seeds_test(
    before: Floats, after: Floats, rows: pl.DataFrame, keys: pl.Series, alpha: float
) -> PairedTest:
    """Tests two sides that each have a row of the problems' scores for each of their runs."""
    weights = row_weights(rows)
    mean = fsum(weights * (after.mean(0) - before.mean(0)))
    test = _student(mean, *error_over_seeds(before, after, weights, keys), keys.n_unique() - 1, alpha)
    return replace(test, test="seeds")


def _student(mean: float, error: float, freedom: float, problem_freedom: float, alpha: float) -> PairedTest:
    from scipy.special import stdtr, stdtrit

    least_p = 2**-problem_freedom  # the chance that every problem moves the same way
    if error < 1e-12:
        low, high = score_interval(
            (mean + 1) / 2, 0, problem_freedom + 1, NormalDist().inv_cdf(1 - alpha / 2)
        )
        return PairedTest(
            "paired_t", mean, (2 * low - 1, 2 * high - 1), None, least_p if abs(mean) > 1e-12 else 1.0
        )
    critical = float(stdtrit(freedom, 1 - alpha / 2))
    return PairedTest(
        "paired_t",
        mean,
        (max(-1.0, mean - critical * error), min(1.0, mean + critical * error)),
        min(1.0, (critical + _Z_POWER) * error) if least_p < alpha else None,
        max(least_p, 2 * float(stdtr(freedom, -abs(mean) / error))),
    )


def sign_flip_p_value(nets: Sequence[int]) -> float:
    """Returns Fisher's (1935) two-sided randomisation p-value. For changes of one size it is McNemar's (1947)."""
    from scipy.stats import binom, binomtest

    sizes = Counter(map(abs, nets))
    gained = sum(net for net in nets if net > 0)
    if len(sizes) < 2:
        return float(binomtest(sum(net > 0 for net in nets), len(nets)).pvalue) if nets else 1.0
    [(size, count), *others] = sizes.most_common()
    chances = np.zeros(min(gained, sum(map(abs, nets)) - gained) + 1)  # of each total in the smaller tail
    chances[::size] = binom.pmf(range(len(chances[::size])), count, 0.5)
    for size, count in others:
        for _ in range(count):
            chances /= 2
            chances[size:] += chances[: max(0, len(chances) - size)].copy()
    return min(1.0, 2 * float(chances.sum()))


def tango_interval(rescued: float, regressed: float, problems: float, z: float = Z95) -> Interval:
    """Returns Tango's (1998) score interval for the difference in accuracy."""

    def excess(difference: float) -> float:
        # The likeliest share of regressed problems, given this difference, solves a quadratic.
        linear = -rescued - regressed + (2 * problems - rescued + regressed) * difference
        constant = -regressed * difference * (1 - difference)
        share = (sqrt(max(0.0, linear**2 - 8 * problems * constant)) - linear) / (4 * problems)
        variance = problems * (2 * share + difference * (1 - difference))
        return (rescued - regressed - problems * difference) ** 2 - z**2 * variance

    observed = (rescued - regressed) / problems
    return _root(excess, observed, -1, problems), _root(excess, observed, 1, problems)


def _detectable_difference(discordant: float, problems: float) -> float | None:
    """Returns Connor's (1987) approximation, at the observed share of disagreements or else at the difference."""

    def margin(difference: float) -> float:
        share = max(min(1.0, discordant / problems), difference)
        return difference * sqrt(problems) - Z95 * sqrt(share) - _Z_POWER * sqrt(share - difference**2)

    return _root(margin, 0, 1, problems) if 2 ** (1 - round(problems)) < ALPHA else None


def _root(function: Callable[[float], float], start: float, end: float, problems: float) -> float:
    """Returns where the function turns positive. It may be zero at the start, so the search begins just past it."""
    from scipy.optimize import brentq

    if abs(end - start) < 1e-9:
        return float(end)
    step = copysign(min(0.1 / problems, abs(end - start) / 10), end - start)
    return float(brentq(function, start + step, end, xtol=1e-15))
