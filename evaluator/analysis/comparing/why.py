"""Where a difference comes from: its parts by failure, and its course over pass@k."""

from dataclasses import dataclass

from evaluator.analysis.comparing.pairing import RunPair
from evaluator.analysis.statistics.paired_test import Verdict, with_holm
from evaluator.analysis.statistics.parts import part_test, pass_at_k_tests
from evaluator.analysis.statistics.scores import Interval, Scores


@dataclass(frozen=True)
class Part:
    failure: str
    difference: float
    difference_ci95: Interval


@dataclass(frozen=True)
class AtK:
    """The verdict is corrected over the ks."""

    k: int
    baseline: float
    run: float
    difference: float
    difference_ci95: Interval
    verdict: Verdict


def parts_of(pair: RunPair, before: dict[str, Scores], after: dict[str, Scores]) -> list[Part]:
    """Takes both runs' tallies of each failure. The parts add up to the difference."""
    tests = {
        name: part_test(pair.baseline.scores, pair.run.scores, before[name], after[name], _looks(pair))
        for name in before
    }
    return [Part(name, test.difference, test.difference_ci95) for name, test in tests.items()]


def over_k(pair: RunPair, comparisons: int) -> list[AtK] | None:
    """Returns None unless both runs have samples."""
    samples = pair.baseline.samples, pair.run.samples
    if any(each.problems["answers"].min() == 1 for side in samples for each in side.seeds or [side]):
        return None
    found = pass_at_k_tests(*samples, _looks(pair))
    tests = with_holm([test for _, test in found.values()], len(found) * comparisons)
    return [
        AtK(
            k,
            start,
            start + test.difference,
            test.difference,
            test.difference_ci95,
            test.corrected_to(test.p_value_holm * _looks(pair)).verdict,
        )
        for (k, (start, _)), test in zip(found.items(), tests, strict=True)
    ]


def _looks(pair: RunPair) -> float:
    return pair.race.rules.correction(pair.run.record.problems) if pair.race else 1
