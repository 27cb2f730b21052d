"""Carrying contracts out. A run is a plan, the stored calls that it may keep, and the calls that are missing.

`sources` finds the stored calls, `advance` makes the missing ones, and `derive` makes new runs of stored outputs.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evaluator.contract.sweeps import Place
from evaluator.data.review_file import stored_corrections
from evaluator.engines.interface import Engine
from evaluator.errors import NEEDS_REUSE, EngineError, EvaluatorError, InputError, listed
from evaluator.runner.advance import Run
from evaluator.runner.checkpoints import checkpoint_plans
from evaluator.runner.corrections import with_corrections
from evaluator.runner.extension import Extension
from evaluator.runner.generation import Progress
from evaluator.runner.job import prepare_jobs
from evaluator.runner.options import RunOptions
from evaluator.runner.plan import Plan, make_plans
from evaluator.runner.sources import Race, find_sources
from evaluator.runner.strategies.scorers import load_scorer
from evaluator.store.folder import RunFolder
from evaluator.store.index import RunIndex
from evaluator.store.lock import claimed
from evaluator.store.sweep_record import SweepRecord
from evaluator.util.files import require_writable
from evaluator.util.hashing import value_sha256

log = logging.getLogger(__name__)


class FailedCells(EngineError):
    """Raised once all the other cells of a sweep are done. `sweeps` names the sweeps of the failed ones."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        flag = ", with --reuse," if any(plan.contract.is_served for plan in plans) else ""
        super().__init__(
            f"these cells failed, as said above: {listed([plan.title for plan in plans])}. "
            f"The same command{flag} makes only what is missing."
        )
        self.sweeps = [plan.place.name for plan in plans if plan.place]


class Done(NamedTuple):
    position: int  # of its plan, in the order in which the plans were asked for
    plan: Plan
    folder: RunFolder
    reused: bool  # whether the run was complete before this command


def execute(
    plans: Sequence[Plan],
    options: RunOptions,
    engine: Engine,
    progress: Progress,
    base: Extension | None = None,
) -> Generator[Done, None, None]:
    """Checks every plan, and then yields each one's run as it completes. They extend the `base`, if given."""
    failed: list[Plan] = []
    with planned_runs(plans, options, engine, base) as runs:
        for run in runs[0].peers:
            if stored := run.source.stored:
                log.info("%s is already done: %s", run.plan.title, stored.path)
            try:
                with engine.in_use(), run:
                    run.advance(len(run.plan.problems), progress)
                    folder = run.finish(progress)
            except EvaluatorError as error:
                if run.plan.place is None:
                    raise
                log.warning("%s failed: %s", run.plan.title, error)
                failed.append(run.plan)
            else:
                yield Done(runs.index(run), run.plan, folder, reused=bool(stored))
    if failed:
        raise FailedCells(failed)


@contextmanager
def planned_runs(
    plans: Sequence[Plan],
    options: RunOptions,
    engine: Engine,
    base: Extension | None = None,
    race: Race | None = None,
) -> Iterator[list[Run]]:
    """Locks the plans' runs, finds their sources and prepares their engines. Nothing is loaded or written yet."""
    scorers = [load_scorer(plan.contract.strategy, is_trusted=options.trust_scorer) for plan in plans]
    plans = with_corrections(plans, RunIndex(options.out), are_shared=race is not None)
    with ExitStack() as stack:
        for name, rules in dict.fromkeys(
            (plan.contract.name, value_sha256(plan.hashes_with(None))) for plan in plans
        ):
            stack.enter_context(claimed(options.out, name, rules))
        sources, sweeps = find_sources(plans, options, engine, base, race), _begin_sweeps(plans)
        in_order: list[Run] = []
        runs = [
            Run(plan, source, options, in_order, plan.place and sweeps[plan.place.name], scorer)
            for plan, source, scorer in zip(plans, sources, scorers, strict=True)
        ]
        new = [run for run in runs if race or not run.source.stored]
        _prepare(new, engine, race)
        in_order += runs if race else [*(run for run in runs if run not in new), *_in_running_order(new)]
        try:
            yield runs
        except KeyboardInterrupt as error:
            if any(plan.contract.is_served for plan in plans):
                error.add_note(NEEDS_REUSE)
            raise


def _prepare(runs: Sequence[Run], engine: Engine, race: Race | None) -> None:
    jobs = prepare_jobs([run.plan for run in runs], engine) if runs else []
    for run, cold in zip(runs, jobs, strict=True):
        job = cold
        if race:
            job = job._replace(
                sampler=job.sampler.sized_for_looks([each.sampler for each in jobs], race.looks[0])
            )
        if run.source.base:
            job = run.source.base.apply(job)
        if not cold.is_same_under(job.sampler.conditions.tuning):
            job = job._replace(facts={**job.facts, "may_differ_from_cold_run": True})
        if folder := run.source.unfinished:  # It is finished as it began, and then corrected.
            begun_with = stored_corrections(folder.path, folder.read_record().verdicts)
            job = job._replace(plan=replace(job.plan, corrections=begun_with))
        run.job = job
        if run.plan.contract.strategy.reward_model:
            run.reward_model = engine.reward_model(run.plan.contract)


def _in_running_order(runs: Sequence[Run]) -> list[Run]:
    """Moves each run up behind the earlier ones with which it shares the most, so that nothing starts twice."""
    first: dict[tuple[Hashable, ...], int] = {}

    def place(run: Run) -> list[int]:
        key = run.job.sampler.engine_key
        return [first.setdefault(key[: depth + 1], runs.index(run)) for depth in range(len(key))]

    return sorted(runs, key=place)


def _begin_sweeps(plans: Sequence[Plan]) -> dict[str, SweepRecord]:
    places: dict[str, dict[int, Place]] = defaultdict(dict)
    for plan in plans:
        if plan.place:
            places[plan.place.name][plan.place.position] = plan.place
    return {name: SweepRecord.begin(cells.values()) for name, cells in places.items()}


def plans_of(paths: Sequence[Path], options: RunOptions) -> list[Plan]:
    require_writable(options.out)
    plans: list[Plan] = []
    for path in paths:
        if options.checkpoints:
            plans += checkpoint_plans(
                path, options.overrides, options.checkpoints, may_be_early=options.watch
            )
        else:
            plans += (
                replace(p, checkpoint_step=options.checkpoint_step)
                for p in make_plans(path, options.overrides)
            )
    sweeps = {(plan.place.name, plan.path.resolve()) for plan in plans if plan.place}
    for name, count in Counter(name for name, _ in sweeps).items():
        if count > 1:
            raise InputError(
                f"{count} of these sweeps are named {name}, and a name has one table. Rename one."
            )
    for note in dict.fromkeys(note for plan in plans for note in plan.notes):
        log.warning("%s", note)
    require_unsealed(plans, options)
    return plans


def require_unsealed(plans: Sequence[Plan], options: RunOptions) -> None:
    for plan in plans:
        if plan.sealed and options.unseal is None:
            overlap = plan.sealed[0]
            raise InputError(
                f"{plan.path}: rows {listed(overlap.row_ids, most=3)} are problems of the split "
                f"{overlap.manifest.name}, which is sealed so that no choice is tuned on it. "
                'Use the validation split, or open it for a final figure with --unseal "reason".'
            )
    if options.unseal and not any(plan.sealed for plan in plans):
        log.warning("--unseal has no effect: none of these problems is sealed.")
