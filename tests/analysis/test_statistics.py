import pytest
from scipy.stats import binomtest

from evaluator.analysis.intervals import wilson_interval


def test_the_known_interval():
    assert [f"{end:.2%}" for end in wilson_interval(178, 1000)] == ["15.55%", "20.29%"]


@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (1, 1), (0, 64), (64, 64), (6, 64), (1, 10**6)])
def test_wilson_agrees_with_scipy(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(tuple(expected), abs=1e-12)
