"""Making two runs comparable: the same problems, under the same scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from operator import methodcaller
from typing import NamedTuple

import polars as pl

from evaluator.analysis.cells import Cell, Contender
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
class Pair:
    """Two contenders, cut down to the problems that they share."""

    baseline: Contender
    run: Contender
    left_out: tuple[int, int] = (0, 0)
    race: RaceEnd | None = None
    other_steps: Sequence["Pair"] = ()  # of a job, which could have been chosen in this one's place

    def on(self, column: str) -> "Pair":
        others = [each.on(column) for each in self.other_steps]
        return Pair(self.baseline.on(column), self.run.on(column), other_steps=others)

    @property
    def looks(self) -> float:
        """By how much a race's repeated looks multiply a p-value."""
        return self.race.rules.correction(self.run.scores.problems.height) if self.race else 1


def family_of(pairs: Sequence[Pair]) -> list[Pair]:
    """Returns the pairs, and then the other steps of their jobs, each once."""
    family = list(pairs)
    for other in (other for pair in pairs for other in pair.other_steps):
        if _run_ids(other) not in map(_run_ids, family):
            family.append(other)
    return family


def _run_ids(pair: Pair) -> set[str]:
    return {run.record.run_id for run in (*pair.baseline.runs, *pair.run.runs)}


def tests_of(pairs: Sequence[Pair]) -> list[PairedTest]:
    """Tests the pairs as one family. A race has already shared the error among its own contestants."""
    family = family_of(pairs)
    plain = [paired_test(pair.baseline.scores, pair.run.scores) for pair in family if not pair.race]
    corrected = iter(with_holm(plain, len(family)))
    tests = []
    for pair in pairs:
        if race := pair.race:
            others = max(1, len(pairs) / race.rules.contestants)
            tests.append(race.test.corrected_to(race.test.p_value_holm * others))
        else:
            tests.append(next(corrected))
    return tests


def pair_up(baseline: Contender, others: Sequence[Contender], *, common: bool, rescore: bool) -> list[Pair]:
    for first, second in combinations([run for side in (baseline, *others) for run in side.runs], 2):
        if first.record.run_id == second.record.run_id:
            raise InputError(
                f"the run {first.record.run_id} is given twice, and a name stands for its newest run. "
                "Give different runs, as NAME@STEP or by the folders that `evaluator runs` lists."
            )
    baseline, *others = (_scored_like(baseline, side, rescore=rescore) for side in (baseline, *others))
    return [pair_of(baseline, other, common=common) for other in others]


def _scored_like(baseline: Contender, side: Contender, *, rescore: bool) -> Contender:
    """Scores a side's runs under the baseline's rules, or without `rescore` requires that they were."""
    cells = {}
    for column, cell in side.by_column.items():
        model = baseline.by_column[column].runs[0]
        unlike = [run for run in cell.runs if run.record.scoring_hash != model.record.scoring_hash]
        if unlike and not rescore:
            what = "rules" if unlike[0].corrections.sha256 == model.corrections.sha256 else "--verdicts"
            raise InputError(
                f"{unlike[0].folder.path} was scored under other {what} than {model.folder.path}. "
                "Pass --rescore to score all of them under the baseline's."
            )
        cells[column] = cell.changed(methodcaller("rescored_like", model)) if rescore else cell
    return Contender(side.name, cells)


def pair_of(baseline: Contender, run: Contender, *, common: bool) -> Pair:
    if baseline.run and run.run and (raced := _raced_run(baseline.run, run.run)):
        return _pair_of_race(baseline, run, raced, common=common)
    for each in (*baseline.runs, *run.runs):
        if each.record.is_stopped:
            raise InputError(
                f"a race stopped {each.folder.path}. Finish it with `extend`, to compare it with several runs."
            )
    shared = {
        column: _shared_problems(cell, run.by_column[column], common=common)
        for column, cell in baseline.by_column.items()
    }
    return _cut_down(baseline, run, shared)


def _pair_of_race(baseline: Contender, run: Contender, raced: StoredRun, *, common: bool) -> Pair:
    facts = raced.record.raced
    assert facts
    # The other run need not have stopped where a race stopped this one.
    is_within = len(baseline.scores.matching(run.scores)) == raced.scores.problems.height
    shared = _shared_problems(
        baseline.cells[0], run.cells[0], common=common or (is_within and raced.record.is_stopped)
    )
    rules = SequentialTest(tuple(facts.looks), facts.contestants)
    order = raced.folder.scan().filter("selected").select("row_id").head(len(shared)).collect()["row_id"]
    if len(order) >= rules.looks[0] and set(order) == set(shared):
        return raced_pair(baseline, run, rules, order)
    pair = _cut_down(baseline, run, dict.fromkeys(baseline.by_column, shared))
    test = paired_test(pair.baseline.scores, pair.run.scores, looks=rules.correction(facts.stopped_at))
    return replace(pair, race=RaceEnd(rules, test))


def _shared_problems(baseline: Cell, run: Cell, *, common: bool) -> pl.Series:
    shared = baseline.scores.matching(run.scores)
    left, right = baseline.scores.problems.height, run.scores.problems.height
    if len(shared) < max(left, right) and (shared.is_empty() or not common):
        first, second = (cell.run.folder.path if cell.run else cell.name for cell in (baseline, run))
        raise DifferentProblems(
            f"{first} ({left:,} problems) and {second} ({right:,}) are on "
            f"different problems, with {len(shared):,} in common.",
            can_share=not shared.is_empty(),
        )
    return shared


def _cut_down(baseline: Contender, run: Contender, row_ids: Mapping[str, pl.Series]) -> Pair:
    """Keeps only these problems of each column."""
    count = sum(map(len, row_ids.values()))
    left_out = baseline.scores.problems.height - count, run.scores.problems.height - count
    if not any(left_out):
        return Pair(baseline, run)

    def cut(side: Contender) -> Contender:
        cells = {
            column: cell.changed(methodcaller("only", row_ids[column]))
            for column, cell in side.by_column.items()
        }
        return Contender(side.name, cells)

    return Pair(cut(baseline), cut(run), left_out)


def raced_pair(baseline: Contender, run: Contender, rules: SequentialTest, order: pl.Series) -> Pair:
    """Cuts both runs down to the look at which their race ends."""
    count, test = rules.replay(baseline.scores, run.scores, order)
    pair = _cut_down(baseline, run, dict.fromkeys(baseline.by_column, order[:count]))
    return replace(pair, race=RaceEnd(rules, test))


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
