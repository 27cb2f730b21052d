"""Runs drawn from known chances, to measure the interval and the paired test."""

from functools import cache
from math import sqrt

import numpy as np
import polars as pl
from scipy import stats

from evaluator.analysis.statistics.paired_test import paired_test, with_holm
from evaluator.analysis.statistics.parts import part_test, pass_at_k_tests
from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.statistics.sequential import SequentialTest, look_points


def _few(random, mean, problems):
    """A few problems carry two thirds of the score."""
    low, high = mean / 3, max(0.8, (1 + mean) / 2)
    return np.where(random.random(problems) < (mean - low) / (high - low), high, low)


# Each gives the problems' chances of a right answer, around a mean.
RATES = {
    "even": lambda random, mean, problems: np.full(problems, mean),
    "skewed": lambda random, mean, problems: random.beta(1.6 * mean, 1.6 * (1 - mean), problems),
    "few": _few,
}


@cache
def _problems(count):
    ids = pl.int_range(count).cast(pl.String)
    return pl.select(row_id=ids, text_hash=ids.hash(count), reference_hash=pl.lit(0, pl.UInt64), part=0)


def scores(right, samples=1):
    columns = {"right": np.asarray(right, int), "answers": np.full(len(right), samples)}
    return Scores(_problems(len(right)).hstack([pl.Series(*column) for column in columns.items()]))


def false_verdicts(problems, samples, accuracy, shape, models, tries):
    """The second model is the `same`, has `independent` chances of the same shape, or has the first's `evened` out."""
    random, verdicts = np.random.default_rng(0), 0
    for _ in range(tries):
        first, independent = (RATES[shape](random, accuracy, problems) for _ in range(2))
        second = {"same": first, "independent": independent, "evened": np.full(problems, first.mean())}[
            models
        ]
        runs = (
            scores(random.binomial(k, rates), k) for k, rates in zip(samples, (first, second), strict=True)
        )
        verdicts += paired_test(*runs).verdict != "not_enough_evidence"
    return verdicts / tries


def rate_of_coverage(problems, samples, accuracy, shape, tries):
    random = np.random.default_rng(0)
    runs = (
        scores(random.binomial(samples, RATES[shape](random, accuracy, problems)), samples)
        for _ in range(tries)
    )
    return sum(low <= accuracy <= high for low, high in (run.estimate.accuracy_ci95 for run in runs)) / tries


def power_beside_t_test(problems, samples, accuracy, shape, tries):
    """Returns how often we, and SciPy's paired t-test, find a gain of about two and a half standard errors."""
    random, ours, theirs = np.random.default_rng(0), 0, 0
    gain = 2.5 * sqrt(2 * max(accuracy, 0.05) / (1 - accuracy) / samples / problems)
    for _ in range(tries):
        rates = RATES[shape](random, accuracy, problems)
        before, after = (
            random.binomial(samples, each) for each in (rates, rates + min(1, gain) * (1 - rates))
        )
        ours += paired_test(scores(before, samples), scores(after, samples)).verdict == "better"
        theirs += (
            np.ptp(after - before) > 0
            and stats.ttest_rel(after, before, alternative="greater").pvalue < 0.025
        )
    return ours / tries, theirs / tries


def jobs_marked_as_changed(problems, samples, accuracy, steps, tries):
    """A job's model never changes, and each step is tested against step 0 as the callback does."""
    random, marked = np.random.default_rng(0), 0
    for _ in range(tries):
        rates = RATES["skewed"](random, accuracy, problems)
        start, *later = (scores(random.binomial(samples, rates), samples) for _ in range(steps + 1))
        marked += any(paired_test(start, run, looks=steps).p_value_holm < 0.05 for run in later)
    return marked / tries


def one_race(test, before, after, samples=1):
    """Returns the problems that a race uses, and its last test."""
    baseline, run = scores(before, samples), scores(after, samples)
    for count in test.looks:
        if ended := test.at(*(Scores(each.problems[:count]) for each in (baseline, run))):
            return count, ended
    raise AssertionError("the last look ends every race")


def races(gap, tries, samples=1, contestants=1, batch=16):
    """Races on 1,000 problems, where single answers disagree on 20%.

    Returns the means of: the problems used, the verdicts, the verdicts of one test on all, and the intervals that
    hold the true gap.
    """
    random, test, results = (
        np.random.default_rng(0),
        SequentialTest(look_points(1000, batch), contestants),
        [],
    )
    for _ in range(tries):
        if samples == 1:
            kinds = random.choice(3, 1000, p=[0.1 + gap / 2, 0.1 - gap / 2, 0.8])
            before, after = kinds == 1, kinds == 0
        else:
            rates = RATES["skewed"](random, 0.3, 1000)
            before, after = (
                random.binomial(samples, each) for each in (rates, rates + gap / 0.7 * (1 - rates))
            )
        count, ended = one_race(test, before, after, samples)
        whole = paired_test(scores(before, samples), scores(after, samples), looks=contestants)
        low, high = ended.difference_ci95
        results.append(
            (count, *(each.verdict != "not_enough_evidence" for each in (ended, whole)), low <= gap <= high)
        )
    return np.mean(results, axis=0)


def seed_verdicts(problems, seeds, spread, samples, gap, tries):
    """Returns how often two recipes get a verdict. Each seed moves a recipe's accuracy, and so does each problem.

    `spread` is that of both recipes' seeds, or one for each. A side with one seed is one model, and has none.
    """
    random, verdicts = np.random.default_rng(0), 0
    for _ in range(tries):
        rates, sides = RATES["skewed"](random, 0.3, problems), []
        slope = (rates * (1 - rates)).mean()
        for count, lead, own_spread in zip(seeds, (0, gap), np.broadcast_to(spread, 2), strict=True):
            own = rates + random.choice([-0.3, 0.3], problems) * rates * (1 - rates)
            shifts = lead + random.normal(0, own_spread if count > 1 else 0, count)
            chances = (own + shifts[:, None] * rates * (1 - rates) / slope).clip(0, 1)
            runs = [scores(random.binomial(samples, each), samples) for each in chances]
            sides.append(Scores.of_seeds(runs) if count > 1 else runs[0])
        verdicts += paired_test(*sides).verdict != "not_enough_evidence"
    return verdicts / tries


def false_parts(problems, samples, accuracy, share, tries):
    """Returns how often, between equal models, the interval leaves out zero for a failure that has this share."""
    random, false = np.random.default_rng(0), 0
    for _ in range(tries):
        rates = RATES["skewed"](random, accuracy, problems)
        right = [random.binomial(k, rates) for k in samples]
        failed = [random.binomial(k - each, share) for k, each in zip(samples, right, strict=True)]
        low, high = part_test(*map(scores, (*right, *failed), samples * 2)).difference_ci95
        false += not low <= 0 <= high
    return false / tries


def false_pass_at_k(problems, samples, accuracy, shape, tries):
    """Returns how often equal models get a verdict at any k from 2. At k = 1 it is the headline's."""
    random, false = np.random.default_rng(0), 0
    for _ in range(tries):
        rates = RATES[shape](random, accuracy, problems)
        tests = pass_at_k_tests(*(scores(random.binomial(k, rates), k) for k in samples))
        false += any(
            each.verdict != "not_enough_evidence"
            for each in with_holm([test for k, (_, test) in tests.items() if k > 1])
        )
    return false / tries
