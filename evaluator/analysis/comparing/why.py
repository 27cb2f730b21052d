"""Where a difference comes from: its parts by failure, and its course over pass@k."""

from dataclasses import dataclass

from evaluator.analysis.comparing.pairing import Pair
from evaluator.analysis.statistics.paired_test import PairedTest, Verdict, with_holm
from evaluator.analysis.statistics.parts import gained_and_lost, part_test, pass_at_k_tests
from evaluator.analysis.statistics.scores import Interval
from evaluator.scoring.categories import FAILURES


@dataclass(frozen=True)
class Part:
    """On one benchmark, `difference` is `gained` less `lost`, as a share of the problems."""

    failure: str
    difference: float
    difference_ci95: Interval
    gained: float
    lost: float

    @property
    def is_clear(self) -> bool:
        low, high = self.difference_ci95
        return low > 0 or high < 0


@dataclass(frozen=True)
class AtK:
    """The verdict is corrected over the ks."""

    k: int
    baseline: float
    run: float
    difference: float
    difference_ci95: Interval
    verdict: Verdict


def parts_of(pair: Pair) -> list[Part]:
    """Returns a part for each failure. The parts add up to the difference."""
    return [_part(pair, failure) for failure in FAILURES]


def _part(pair: Pair, failure: str) -> Part:
    before, after = (side.pooled(lambda run: run.failures[failure]) for side in (pair.baseline, pair.run))
    test = part_test(pair.baseline.scores, pair.run.scores, before, after, pair.looks)
    gained, lost = map(as_count, gained_and_lost(pair.baseline.scores, pair.run.scores, before, after))
    return Part(failure, test.difference, test.difference_ci95, gained, lost)


def as_count(problems: float) -> float:
    """Returns a whole number as an int. With samples or seeds, a part of a problem can move."""
    rounded = round(float(problems), 9)
    return int(rounded) if rounded.is_integer() else rounded


def over_k(pair: Pair, headline: PairedTest, comparisons: int) -> list[AtK] | None:
    """Returns None unless both sides have samples. Where the score is avg@k, k = 1 is the headline's own test."""
    runs = [*pair.baseline.runs, *pair.run.runs]
    if any(run.samples.problems["answers"].min() == 1 for run in runs):
        return None
    samples = [side.pooled(lambda run: run.samples) for side in (pair.baseline, pair.run)]
    found = pass_at_k_tests(samples[0], samples[1], pair.looks)
    tests = {} if any(run.method.selects for run in runs) else {1: headline}
    others = {k: test for k, (_, test) in found.items() if k not in tests}
    for k, test in zip(others, with_holm(list(others.values()), len(others) * comparisons), strict=True):
        tests[k] = test.corrected_to(test.p_value_holm * pair.looks)
    return [
        AtK(
            k,
            start,
            start + tests[k].difference,
            tests[k].difference,
            tests[k].difference_ci95,
            tests[k].verdict,
        )
        for k, (start, _) in found.items()
    ]
