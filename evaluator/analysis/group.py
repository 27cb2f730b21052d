"""Runs of one recipe under several training seeds, which are one side of a comparison."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix

import polars as pl

from evaluator.analysis.comparing.rule_changes import rule_changes
from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import InputError

# The runs of a group may differ in their weights, in any seed, and in how a machine ran them.
_MAY_DIFFER = re.compile(
    r"model\.(?:id|revision|adapter|weights)|.*seed|prompt\.examples|generation\.(?:batch|engine)|environment|may_differ"
)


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
    for run in runs:
        if run.is_partial or run.record.is_stopped:
            raise InputError(
                f"{run.folder.path} is not whole, and a group needs whole runs. Finish it first."
            )
        if what := _difference(first, run):
            raise InputError(
                f"{run.folder.path} has {what} than {first.folder.path}. "
                "The runs of a group must differ only in their training seed."
            )
    records = [run.record for run in runs]
    outputs = {(record.generation_hash, record.outputs_digest) for record in records}
    if min(len(outputs), len({record.first_run_id for record in records})) < len(runs):
        raise InputError(
            f"the group of {first.record.contract} has the same outputs twice. Give each seed once."
        )
    names = [record.contract for record in records]
    if len({(record.contract, record.checkpoint_step) for record in records}) > len(set(names)):
        raise InputError(
            f"the group of {first.record.contract} has several steps of one job. Give one step for each seed."
        )
    return _joined(runs, _without_seed(names))


def _difference(first: StoredRun, run: StoredRun) -> str | None:
    shared = len(first.scores.matching(run.scores))
    if not shared == first.scores.problems.height == run.scores.problems.height:
        return "other problems"
    if run.scores.measure != first.scores.measure:
        return "other numbers of samples, or another method,"
    return next(
        (f"another {key}" for key in rule_changes(first, run) or () if not _MAY_DIFFER.match(key)), None
    )


def _without_seed(names: list[str]) -> str:
    """Returns what the names share: qwen-sft, for qwen-s1-sft and qwen-s2-sft."""
    start = commonprefix(names)  # noqa: RUF071
    end = commonprefix([name.removeprefix(start)[::-1] for name in names])[::-1]  # noqa: RUF071
    start = re.sub(r"[-_.]*(?:seed|(?<![a-z])s)?[-_.]*\d*\Z", "", start, flags=re.IGNORECASE)
    return (start + re.sub(r"\A[^-_.]*", "", end)).lstrip("-_.") or ",".join(names)


def _joined(runs: Sequence[StoredRun], name: str) -> Group:
    first = runs[0]
    steps = {run.record.checkpoint_step for run in runs}
    own = {"contract": name, "raced": None, "checkpoint_step": steps.pop() if len(steps) == 1 else None}
    record = first.record.model_copy(update=own)
    rows = pl.concat((run.rows for run in runs), how="diagonal_relaxed")
    return Group(first.folder, record, first.contract, rows, first.corrections, runs)
