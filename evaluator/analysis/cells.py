"""A cell is the runs of one recipe on one set of problems, one for each training seed."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Self

from evaluator.analysis.comparing.rule_changes import rule_changes
from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.stored_run import StoredRun, with_step
from evaluator.contract.sweeps import VARIES_WITH_SEED, Place
from evaluator.errors import InputError

_PIECE = re.compile(r"[0-9]+|[^\W\d_]+|.")
_WORD_FOR_SEED = re.compile(r"[-_.]*(?:seed|(?<![a-z])s)?[-_.]*\Z", re.IGNORECASE)


@dataclass(frozen=True)
class Cell:
    """If it has one run, it is one model, with no spread of seeds."""

    recipe: str  # its name, without the step
    step: int | None
    by_seed: Mapping[str, StoredRun]  # in the order of the seeds' names

    @classmethod
    def of(cls, runs: Sequence[StoredRun], places: Sequence[Place | None] = ()) -> Self:
        """Names the runs' seeds by their places in a sweep, or else by what their names do not share."""
        recipe, seeds = _names(runs, places)
        steps = {run.record.checkpoint_step for run in runs}
        step = steps.pop() if len(steps) == 1 else None
        if len(runs) > 1 and _is_one_model(runs):
            return cls(recipe, step, {"": runs[0]})
        _require_seeds(recipe, runs)
        return cls(
            recipe,
            step,
            dict(sorted(zip(seeds, runs, strict=True), key=lambda each: (len(each[0]), each[0]))),
        )

    @property
    def name(self) -> str:
        return with_step(self.recipe, self.step)

    @property
    def runs(self) -> list[StoredRun]:
        return list(self.by_seed.values())

    @property
    def seeds(self) -> list[str]:
        """The names of the cell's seeds. One model has none."""
        return list(self.by_seed) if len(self.by_seed) > 1 else []

    @property
    def run(self) -> StoredRun | None:
        """Its run, if it is one model."""
        return None if self.seeds else self.runs[0]

    @cached_property
    def scores(self) -> Scores:
        return self.pooled(lambda run: run.scores)

    def pooled(self, tally: Callable[[StoredRun], Scores]) -> Scores:
        return Scores.of_seeds(list(map(tally, self.runs)))

    def is_same_start(self, other: "Cell") -> bool:
        """Returns whether both are step 0 of jobs that began with one model, which leaves nothing to test."""
        return self.step == other.step == 0 and _is_one_model([*self.runs, *other.runs])

    def changed(self, change: Callable[[StoredRun], StoredRun]) -> Self:
        return replace(self, by_seed={seed: change(run) for seed, run in self.by_seed.items()})


@dataclass(frozen=True)
class Contender:
    """One side of a comparison: a cell, or a row's cells on several benchmarks, each of which weighs the same."""

    name: str
    by_column: Mapping[str, Cell]

    @classmethod
    def of(cls, single: StoredRun | Cell) -> Self:
        cell = single if isinstance(single, Cell) else Cell.of([single])
        return cls(cell.name, {"": cell})

    @property
    def cells(self) -> list[Cell]:
        return list(self.by_column.values())

    @property
    def runs(self) -> list[StoredRun]:
        return [run for cell in self.cells for run in cell.runs]

    @property
    def run(self) -> StoredRun | None:
        """Its run, if it is one model on one benchmark."""
        return self.runs[0] if len(self.runs) == 1 else None

    @property
    def has_matching_seeds(self) -> bool:
        """Whether each benchmark has the same seeds, which an average needs."""
        return len({tuple(cell.seeds) for cell in self.cells}) == 1

    @cached_property
    def scores(self) -> Scores:
        return Scores.average([cell.scores for cell in self.cells])

    def pooled(self, tally: Callable[[StoredRun], Scores]) -> Scores:
        return Scores.average([cell.pooled(tally) for cell in self.cells])

    def on(self, column: str) -> Self:
        return replace(self, by_column={column: self.by_column[column]})


def _is_one_model(runs: Sequence[StoredRun]) -> bool:
    return len(set(map(_outputs_key, runs))) == 1 and not any(run.is_partial for run in runs)


def _outputs_key(run: StoredRun) -> tuple[str | None, str | None]:
    return run.record.generation_hash, run.record.outputs_digest


def _require_seeds(recipe: str, runs: Sequence[StoredRun]) -> None:
    first, *others = runs
    if not others:
        return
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
    if len(set(map(_outputs_key, runs))) < len(runs) or len({run.record.first_run_id for run in runs}) < len(
        runs
    ):
        raise InputError(f"the group {recipe} has the same outputs twice. Give each seed once.")
    if len({run.name for run in runs}) > len({run.record.contract for run in runs}):
        raise InputError(f"the group {recipe} has several steps of one job. Give one step for each seed.")


def _difference(first: StoredRun, run: StoredRun) -> str | None:
    shared = len(first.scores.matching(run.scores))
    if not shared == first.scores.problems.height == run.scores.problems.height:
        return "other problems"
    if run.scores.measure != first.scores.measure:
        return "other numbers of samples, or another method,"
    keys = [key for key in rule_changes(first, run) or () if not VARIES_WITH_SEED.match(key)]
    return f"another {keys[0]}" if keys else None


def _names(runs: Sequence[StoredRun], places: Sequence[Place | None]) -> tuple[str, list[str]]:
    """Returns a cell's name, and that of each run's seed: qwen-sft, 1 and 2, for qwen-s1-sft and qwen-s2-sft."""
    names = [run.record.contract for run in runs]
    if len(runs) == 1:
        return names[0], [""]
    known = [place for place in places if place and place.seed]
    if len({place.seed for place in known}) == len(runs) and len({place.cell for place in known}) == 1:
        return ".".join([known[0].name, *known[0].row, *known[0].column]), [
            str(place.seed) for place in known
        ]
    if len(set(names)) < len(names):  # Only their models tell them apart.
        seeds = [(run.record.model_revision or run.record.run_id)[-6:] for run in runs]
        return names[0], seeds if len(set(seeds)) == len(runs) else [run.record.run_id[-6:] for run in runs]
    pieces = list(map(_PIECE.findall, names))
    start = _shared_start(pieces)
    end = _shared_start([each[len(start) :][::-1] for each in pieces])[::-1]
    seeds = ["".join(each[len(start) : len(each) - len(end)]) for each in pieces]
    recipe = _WORD_FOR_SEED.sub("", "".join(start)) + re.sub(r"\A[^-_.]*", "", "".join(end))
    return recipe.lstrip("-_.") or ",".join(sorted(names)), seeds


def _shared_start(pieces: Sequence[Sequence[str]]) -> list[str]:
    return [alike[0] for alike in takewhile(lambda alike: len(set(alike)) == 1, zip(*pieces, strict=False))]
