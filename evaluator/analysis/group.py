"""Runs of one recipe under several training seeds, which are one side of a comparison."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import polars as pl

from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import InputError


@dataclass(frozen=True)
class Group(StoredRun):
    """It has the rows of all its runs, and otherwise the facts of the first."""

    runs: Sequence[StoredRun] = ()

    @property
    def members(self) -> Sequence[StoredRun]:
        return self.runs

    @cached_property
    def scores(self) -> Scores:
        return Scores.of_seeds([run.scores for run in self.runs])

    @property
    def samples(self) -> Scores:
        return Scores.of_seeds([run.samples for run in self.runs])

    @property
    def can_be_cut(self) -> bool:
        return False

    def only(self, row_ids: pl.Series) -> "Group":
        return _joined([run.only(row_ids) for run in self.runs], self.record.contract)

    def rescored_like(self, other: StoredRun) -> "Group":
        return _joined([run.rescored_like(other) for run in self.runs], self.record.contract)


def group_of(runs: Sequence[StoredRun]) -> StoredRun:
    """Returns a single run as it is."""
    first, *others = runs
    if not others:
        return first
    if len({run.record.first_run_id for run in runs}) < len(runs):
        raise InputError(
            f"the group of {first.record.contract} has the same outputs twice. Give each seed once."
        )
    for run in runs:
        if run.is_partial or run.record.is_stopped:
            raise InputError(
                f"{run.folder.path} is not whole, and a group needs whole runs. Finish it first."
            )
        shared = len(first.scores.matching(run.scores))
        for what, is_alike in (
            ("problems", shared == first.scores.problems.height == run.scores.problems.height),
            ("numbers of samples, or another method,", run.scores.measure == first.scores.measure),
        ):
            if not is_alike:
                raise InputError(
                    f"{run.folder.path} has other {what} than {first.folder.path}. "
                    "The runs of a group must differ only in their training seed."
                )
    names = [run.record.contract for run in runs]
    stem = re.sub(
        r"[-_.]*(?:seed|(?<![a-z])s)?[-_.]*\d*\Z",
        "",
        "".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, zip(*names, strict=False))),
        flags=re.IGNORECASE,
    )
    return _joined(runs, stem or ",".join(names))


def _joined(runs: Sequence[StoredRun], name: str) -> Group:
    first = runs[0]
    record = first.record.model_copy(update={"contract": name, "raced": None})
    rows = pl.concat((run.rows for run in runs), how="diagonal_relaxed")
    return Group(first.folder, record, first.contract, rows, first.corrections, runs)
