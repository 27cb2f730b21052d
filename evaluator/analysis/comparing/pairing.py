"""Making two runs comparable: the same problems, under the same scoring."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import polars as pl

from evaluator.analysis.statistics.paired_test import PairedTest, paired_test, with_holm
from evaluator.analysis.statistics.sequential import SequentialTest
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import InputError


class DifferentProblems(InputError):
    """`finding` leaves out the remedy that only `compare` has."""

    def __init__(self, finding: str, can_share: bool = False) -> None:
        super().__init__(finding, can_share)
        self.finding = finding if can_share else f"{finding} Run both on the same problems."
        self._can_share = can_share

    def __str__(self) -> str:
        return f"{self.finding} Pass --common to compare only those." if self._can_share else self.finding


class RaceEnd(NamedTuple):
    """The test of a pair whose scores chose how many problems it has."""

    rules: SequentialTest
    test: PairedTest


@dataclass(frozen=True)
class RunPair:
    """Two runs, cut down to the problems that they share."""

    baseline: StoredRun
    run: StoredRun
    left_out: tuple[int, int]
    race: RaceEnd | None = None


def tests_of(pairs: Sequence[RunPair]) -> list[PairedTest]:
    """Tests the pairs as one family. A race has already shared the error among its own contestants."""
    plain = [paired_test(pair.baseline.scores, pair.run.scores) for pair in pairs if not pair.race]
    corrected = iter(with_holm(plain, len(pairs)))
    return [
        race.test.corrected_to(race.test.p_value_holm * max(1, len(pairs) / race.rules.contestants))
        if (race := pair.race)
        else next(corrected)
        for pair in pairs
    ]


def pair_up(baseline: StoredRun, runs: Sequence[StoredRun], *, common: bool, rescore: bool) -> list[RunPair]:
    for first, second in combinations([member for side in (baseline, *runs) for member in side.members], 2):
        if first.record.run_id == second.record.run_id:
            raise InputError(
                f"the run {first.record.run_id} is given twice, and a name stands for its newest run. "
                "Give different runs, as NAME@STEP or by the folders that `evaluator runs` lists."
            )
    unlike = [
        run
        for side in (baseline, *runs)
        for run in side.members
        if run.record.scoring_hash != baseline.record.scoring_hash
    ]
    if unlike and not rescore:
        what = "rules" if unlike[0].corrections.sha256 == baseline.corrections.sha256 else "--verdicts"
        raise InputError(
            f"{unlike[0].folder.path} was scored under other {what} than {baseline.folder.path}. "
            "Pass --rescore to score all of them under the baseline's."
        )
    if rescore:
        baseline, runs = baseline.rescored_like(baseline), [run.rescored_like(baseline) for run in runs]
    return [pair_of(baseline, run, common=common) for run in runs]


def pair_of(baseline: StoredRun, run: StoredRun, *, common: bool) -> RunPair:
    shared = baseline.scores.matching(run.scores)
    left, right = baseline.scores.problems.height, run.scores.problems.height
    left_out = left - len(shared), right - len(shared)
    raced = _raced_run(baseline, run)
    # The other run need not have stopped where a race stopped this one.
    is_within = raced and raced.record.is_stopped and len(shared) == raced.scores.problems.height
    if any(left_out) and (shared.is_empty() or not (common or is_within)):
        raise DifferentProblems(
            f"{baseline.folder.path} ({left:,} problems) and {run.folder.path} ({right:,}) are on "
            f"different problems, with {len(shared):,} in common.",
            can_share=not shared.is_empty(),
        )
    race = None
    if raced and len(baseline.members) + len(run.members) > 2:
        if raced.record.is_stopped:
            raise InputError(
                f"a race stopped {raced.folder.path}. Finish it with `extend`, to compare it with a group."
            )
    elif raced and (facts := raced.record.raced):
        rules = SequentialTest(tuple(facts.looks), facts.contestants)
        order = raced.folder.scan().filter("selected").select("row_id").head(len(shared)).collect()["row_id"]
        if len(order) >= rules.looks[0] and set(order) == set(shared):
            return raced_pair(baseline, run, rules, order)
        looks = rules.correction(facts.stopped_at)
        race = RaceEnd(rules, paired_test(baseline.scores.only(shared), run.scores.only(shared), looks=looks))
    if any(left_out):
        baseline, run = baseline.only(shared), run.only(shared)
    return RunPair(baseline, run, left_out, race)


def raced_pair(baseline: StoredRun, run: StoredRun, rules: SequentialTest, order: pl.Series) -> RunPair:
    """Cuts both runs down to the look at which their race ends."""
    count, test = rules.replay(baseline.scores, run.scores, order)
    left_out = baseline.scores.problems.height - count, run.scores.problems.height - count
    return RunPair(baseline.only(order[:count]), run.only(order[:count]), left_out, RaceEnd(rules, test))


def _raced_run(*runs: StoredRun) -> StoredRun | None:
    """Returns the run whose race decides the test: the first to be stopped, or the one that raced the other."""
    ids = {run.record.first_run_id for run in runs}
    raced = [
        (facts.stopped_at, index)
        for index, run in enumerate(runs)
        if (facts := run.record.raced)
        and (run.record.is_stopped or facts.baseline in ids - {run.record.first_run_id})
    ]
    return runs[min(raced)[1]] if raced else None
