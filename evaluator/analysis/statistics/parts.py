"""Splitting a difference by failure, and following it over pass@k. docs/analysis.md has the formulas."""

from dataclasses import replace
from functools import cache
from math import comb, fsum

import numpy as np
import polars as pl

from evaluator.analysis.statistics.paired_test import (
    ALPHA,
    PairedTest,
    by_seed,
    mean_test,
    paired_rows,
    seeds_test,
)
from evaluator.analysis.statistics.scores import Scores, row_weights


def part_test(
    baseline: Scores, run: Scores, failed_before: Scores, failed_after: Scores, looks: float = 1
) -> PairedTest:
    """Tests the part of one failure. The last two count as `right` the outputs that have that failure."""
    rows, keys = paired_rows(baseline, run)
    p_before, p_after, w_before, w_after = (
        by_seed(each, rows) for each in (baseline, run, failed_before, failed_after)
    )
    changes = w_before.mean(0) * p_after.mean(0) - w_after.mean(0) * p_before.mean(0)
    if baseline.seeds or run.seeds:  # Each run is held against the other side's mean.
        before = changes - (w_before * p_after.mean(0) - w_after.mean(0) * p_before)
        after = w_before.mean(0) * p_after - w_after * p_before.mean(0)
        return seeds_test(before, after, rows, keys, ALPHA / looks)
    first, second = (rows[name].to_numpy().astype(float) for name in ("answers", "answers_right"))
    right = p_before[0] * first + p_after[0] * second
    failed = w_before[0] * first + w_after[0] * second
    # The variance if a problem's outputs were dealt to the two runs at random.
    noise = failed * right * (failed + right) / (first * second * (first + second) * (first + second - 1))
    return mean_test(changes, noise, rows, keys, ALPHA / looks)


def gained_and_lost(
    baseline: Scores, run: Scores, failed_before: Scores, failed_after: Scores
) -> tuple[float, float]:
    """Returns the two sums of a part's formula, in problems."""
    rows, _ = paired_rows(baseline, run)
    p_before, p_after, w_before, w_after = (
        by_seed(each, rows).mean(0) for each in (baseline, run, failed_before, failed_after)
    )
    return fsum(w_before * p_after), fsum(w_after * p_before)


def pass_at_k_tests(baseline: Scores, run: Scores, looks: float = 1) -> dict[int, tuple[float, PairedTest]]:
    """Returns the baseline's pass@k and the test of the difference, for k = 1, 2, 4 and so on."""
    most = min(
        each.problems["answers"].to_numpy().min() for side in (baseline, run) for each in side.seeds or [side]
    )
    rows, keys = paired_rows(baseline, run)
    found = {}
    for k in (1 << power for power in range(int(most).bit_length())):
        before, after = (by_seed(_at_k(side, k), rows) for side in (baseline, run))
        if baseline.seeds or run.seeds:
            test = seeds_test(before, after, rows, keys, ALPHA / looks)
        else:
            counts = rows.select("answers", "answers_right", pl.col("right") + pl.col("right_right")).rows()
            noise = np.array([_noise(*each, k) for each in counts])
            test = mean_test(after[0] - before[0], noise, rows, keys, ALPHA / looks)
        found[k] = fsum(row_weights(rows) * before.mean(0)), test
    return found


@cache
def chance_of_one(samples: int, right: int, k: int) -> float:
    """Returns the chance that one of k samples is right, by the unbiased estimator of Chen et al. (2021)."""
    return 1 - comb(samples - right, k) / comb(samples, k)


def _at_k(samples: Scores, k: int) -> Scores:
    if samples.seeds:
        return replace(samples, seeds=tuple(_at_k(each, k) for each in samples.seeds))
    chances = [chance_of_one(*each, k) for each in samples.problems.select("answers", "right").rows()]
    return samples.with_columns(right=pl.Series(chances), answers=1)


@cache
def _noise(first: int, second: int, right: int, k: int) -> float:
    """Returns the variance of a problem's difference, if its samples were dealt to the two runs at random."""
    return sum(
        comb(first, own)
        * comb(second, right - own)
        / comb(first + second, right)
        * (chance_of_one(second, right - own, k) - chance_of_one(first, own, k)) ** 2
        for own in range(max(0, right - second), min(first, right) + 1)
    )
