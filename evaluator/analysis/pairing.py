"""Making two runs comparable: the same problems, under the same scoring."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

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


@dataclass(frozen=True)
class RunPair:
    """Two runs, cut down to the problems that they share."""

    baseline: StoredRun
    run: StoredRun
    left_out: tuple[int, int]


def pair_up(baseline: StoredRun, runs: Sequence[StoredRun], *, common: bool, rescore: bool) -> list[RunPair]:
    for first, second in combinations([baseline, *runs], 2):
        if first.record.run_id == second.record.run_id:
            raise InputError(
                f"the run {first.record.run_id} is given twice, and a name stands for its newest run. "
                "Give different runs, as NAME@STEP or by the folders that `evaluator runs` lists."
            )
    unlike = [run for run in runs if run.record.scoring_hash != baseline.record.scoring_hash]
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
    if not any(left_out):
        return RunPair(baseline, run, left_out)
    if shared.is_empty() or not common:
        raise DifferentProblems(
            f"{baseline.folder.path} ({left:,} problems) and {run.folder.path} ({right:,}) are on "
            f"different problems, with {len(shared):,} in common.",
            can_share=not shared.is_empty(),
        )
    return RunPair(baseline.only(shared), run.only(shared), left_out)
