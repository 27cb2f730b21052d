"""The interval and the paired test, against SciPy and in seeded simulations."""

from itertools import combinations, permutations, product
from math import sqrt
from statistics import fmean

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from evaluator.analysis.statistics.paired_test import (
    paired_test,
    sign_flip_p_value,
    tango_interval,
    with_holm,
)
from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.statistics.subsets import best_of_k, vote_of_k
from evaluator.scoring.selection import BEST_OF_N, MAJORITY_VOTE, Candidate
from tests.support.simulated_runs import (
    RATES,
    false_verdicts,
    jobs_marked_as_changed,
    power_beside_t_test,
    rate_of_coverage,
    scores,
)


def table(rescued, regressed, problems):
    rest = [0] * (problems - rescued - regressed)
    return scores([0] * rescued + [1] * regressed + rest), scores([1] * rescued + [0] * regressed + rest)


def test_the_known_interval():
    interval = scores([1] * 178 + [0] * 822).estimate.accuracy_ci95
    assert [f"{end:.2%}" for end in interval] == ["15.55%", "20.29%"]


@pytest.mark.parametrize(("right", "problems"), [(0, 1), (1, 1), (0, 64), (64, 64), (6, 64), (1, 10**5)])
@pytest.mark.parametrize("samples", [1, 16])
def test_the_interval_is_wilsons_where_a_problems_samples_all_agree(right, problems, samples):
    expected = stats.binomtest(right, problems).proportion_ci(method="wilson")
    found = scores([samples] * right + [0] * (problems - right), samples).estimate.accuracy_ci95
    assert found == pytest.approx(tuple(expected), abs=1e-12)


def test_samples_that_disagree_narrow_the_interval():
    low, high = scores([3, 5] * 50, 8).estimate.accuracy_ci95
    assert 0.45 < low < 0.48 < 0.52 < high < 0.55  # Wilson's, on 100 problems, is 0.40 to 0.60.


@pytest.mark.parametrize(
    ("rescued", "regressed", "p_value"), [(3, 7, 0.34375), (0, 0, 1), (6, 0, 1 / 32), (5, 5, 1), (1, 0, 1)]
)
def test_single_answers_get_mcnemars_exact_test(rescued, regressed, p_value):
    test = paired_test(*table(rescued, regressed, 64))
    assert (test.test, test.p_value) == ("mcnemar", pytest.approx(p_value))


TABLES = [(0, 0, 10), (0, 0, 1), (5, 0, 5), (0, 5, 5), (5, 5, 10), (1, 0, 64), (3, 7, 64), (400, 460, 10_000)]


@pytest.mark.parametrize(("rescued", "regressed", "problems"), TABLES)
def test_tangos_ends_are_where_the_score_test_rejects(rescued, regressed, problems):
    """The constrained estimate comes from scipy's optimiser here, and not from the closed form."""
    counts, observed = [rescued, regressed, problems - rescued - regressed], (rescued - regressed) / problems
    low, high = tango_interval(rescued, regressed, problems)
    assert -1 <= low <= observed <= high <= 1
    for end in (low, high):
        if end == pytest.approx(observed):
            assert abs(end) == 1
            continue
        share = optimize.minimize_scalar(
            lambda q, end=end: -stats.multinomial.logpmf(counts, problems, [q + end, q, 1 - 2 * q - end]),
            bounds=(max(0, -end), (1 - end) / 2),
            options={"xatol": 1e-12},
        ).x
        score = abs(observed - end) * problems / sqrt(problems * (2 * share + end * (1 - end)))
        assert score == pytest.approx(1.96, abs=1e-3)


@pytest.mark.parametrize(("discordant", "problems"), [(150, 1000), (0, 64), (20, 64)])
def test_the_detectable_difference_is_detected_about_four_times_in_five(discordant, problems):
    difference = paired_test(*table(discordant, 0, problems)).detectable_difference
    share = max(discordant / problems, difference)
    chances = [(share + difference) / 2, (share - difference) / 2, 1 - share]
    rescued, regressed, _ = np.random.default_rng(0).multinomial(problems, chances, 2000).T
    assert 0.7 < np.mean(stats.binom.cdf(regressed, rescued + regressed, 0.5) < 0.025) < 0.85
    assert paired_test(*table(0, 0, 5)).detectable_difference is None


@settings(max_examples=40)
@given(st.lists(st.integers(-5, 5).filter(bool), max_size=8))
def test_the_sign_flip_test_agrees_with_trying_every_sign(nets):
    totals = [abs(sum(map(int.__mul__, nets, signs))) for signs in product((1, -1), repeat=len(nets))]
    assert sign_flip_p_value(nets) == pytest.approx(fmean(total >= abs(sum(nets)) for total in totals))


def test_equal_sample_counts_get_students_test():
    before, after = np.random.default_rng(1).integers(0, 9, (2, 30))
    test, expected = paired_test(scores(before, 8), scores(after, 8)), stats.ttest_rel(after / 8, before / 8)
    assert (test.p_value, *test.difference_ci95) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


@pytest.mark.parametrize(("problems", "verdict"), [(1, None), (3, None), (5, None), (6, "better")])
def test_problems_that_all_move_alike_count_by_their_number(problems, verdict):
    test = paired_test(scores([1] * problems, 4), scores([3] * problems, 4))
    assert test.verdict == (verdict or "not_enough_evidence")
    assert test.difference_ci95[0] < 0.5 < test.difference_ci95[1]


def test_holms_correction():
    tests = with_holm([paired_test(*table(rescued, 0, 20)) for rescued in (6, 8, 7, 2)])
    assert [test.p_value_holm for test in tests] == pytest.approx([2 / 32, 4 / 128, 3 / 64, 1 / 2])
    assert [test.verdict == "better" for test in tests] == [False, True, True, False]


# `python -m benchmarks.calibration` runs the whole grid. These are its hardest corners.
@pytest.mark.parametrize(
    ("problems", "samples", "accuracy", "shape", "models"),
    [
        (30, (32, 1), 0.02, "even", "same"),
        (30, (1, 64), 0.05, "few", "independent"),
        (30, (32, 32), 0.05, "skewed", "independent"),
        (30, (4, 16), 0.8, "skewed", "evened"),
        (1000, (1, 8), 0.02, "few", "same"),
    ],
)
@pytest.mark.slow
def test_equal_models_seldom_get_a_verdict(problems, samples, accuracy, shape, models):
    assert false_verdicts(problems, samples, accuracy, shape, models, tries=1000) <= 0.06


@pytest.mark.parametrize(
    ("problems", "samples", "accuracy", "shape"),
    [(30, 32, 0.06, "few"), (30, 32, 0.03, "skewed"), (100, 2, 0.02, "even"), (1000, 64, 0.8, "skewed")],
)
@pytest.mark.slow
def test_the_interval_covers_the_truth(problems, samples, accuracy, shape):
    assert rate_of_coverage(problems, samples, accuracy, shape, tries=600) >= 0.92


@pytest.mark.parametrize(("problems", "samples", "accuracy"), [(30, 2, 0.02), (30, 32, 0.3)])
@pytest.mark.slow
def test_a_real_gain_is_found_as_often_as_by_the_t_test(problems, samples, accuracy):
    ours, theirs = power_beside_t_test(problems, samples, accuracy, "skewed", tries=300)
    assert 0.3 < theirs <= ours + 0.03


@pytest.mark.slow
def test_a_job_with_no_real_change_is_seldom_marked():
    assert jobs_marked_as_changed(30, 8, 0.3, steps=20, tries=150) <= 0.06


@pytest.mark.slow
def test_an_average_of_unlike_benchmarks_keeps_both_promises():
    random, covered, verdicts = np.random.default_rng(0), 0, 0
    columns = [(30, 32, 0.04, "few"), (30, 1, 0.1, "skewed"), (500, 1, 0.7, "even")]
    for _ in range(500):
        rates = [(RATES[shape](random, mean, size), samples) for size, samples, mean, shape in columns]
        first, second = (
            Scores.average([scores(random.binomial(samples, each), samples) for each, samples in rates])
            for _ in range(2)
        )
        low, high = first.estimate.accuracy_ci95
        covered += low <= 0.28 <= high
        verdicts += paired_test(first, second).verdict != "not_enough_evidence"
    assert (covered >= 460, verdicts <= 30) == (True, True)


def test_the_same_problems_in_two_columns_are_no_more_evidence():
    once = scores([1] * 8 + [0] * 22)
    assert Scores.average([once, once]).estimate.accuracy_ci95 == pytest.approx(once.estimate.accuracy_ci95)
    other = once.with_columns(reference_hash=pl.lit(7, pl.UInt64))
    assert Scores.average([once, other]).estimate.accuracy_ci95[1] < once.estimate.accuracy_ci95[1] - 0.04


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.sampled_from(["1", "1.0", "2", "3", None]), st.integers(-2, 1)), min_size=1, max_size=5
    )
)
@pytest.mark.parametrize(("method", "curve"), [(MAJORITY_VOTE, vote_of_k), (BEST_OF_N, best_of_k)])
def test_a_curve_is_the_mean_of_the_method_over_every_subset_in_every_order(method, curve, samples):
    candidates = [Candidate(answer, score, None) for answer, score in samples]

    def is_right(candidate):
        return candidate.extracted_answer in ("1", "1.0")

    expected = [
        fmean(
            is_right(order[method.select(order)])
            for subset in combinations(candidates, k)
            for order in permutations(subset)
        )
        for k in range(1, len(candidates) + 1)
    ]
    assert list(curve(candidates, list(map(is_right, candidates)))) == pytest.approx(expected)
