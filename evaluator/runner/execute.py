"""Carrying contracts out. A run is a plan, the stored calls that it may keep, and the calls that are missing.

`sources` finds the stored calls, `advance` makes the missing ones, and `derive` makes new runs of stored outputs.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from evaluator.contract.sweeps import Place
from evaluator.data.review_file import stored_corrections
from evaluator.engines.interface import Engine
from evaluator.errors import NEEDS_REUSE, EngineError, EvaluatorError, InputError, listed
from evaluator.runner.advance import ActiveRun, Done, Invocation, reuse_complete_run
from evaluator.runner.checkpoints import checkpoint_plans
from evaluator.runner.corrections import with_corrections
from evaluator.runner.extension import Extension
from evaluator.runner.generation import Progress
from evaluator.runner.job import Job, prepare_jobs
from evaluator.runner.options import RunOptions
from evaluator.runner.plan import Plan, make_plans
from evaluator.runner.sources import (
    Complete,
    Race,
    Source,
    Unfinished,
    base_of,
    source_for_extension,
    sources_for_race,
    sources_for_run,
)
from evaluator.runner.strategies.scorers import Scorer, load_scorer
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


def execute(
    plans: Sequence[Plan],
    options: RunOptions,
    engine: Engine,
    progress: Progress,
    base: Extension | None = None,
) -> Generator[Done, None, None]:
    """Checks every plan, and then yields each one's run as it completes. They extend the `base`, if given."""
    scorers = _load_scorers(plans, options)
    plans = with_corrections(plans, RunIndex(options.out), are_shared=False)
    done: list[Done] = []
    failed: list[Plan] = []
    with _locked(plans, options.out):
        if base:
            sources = [source_for_extension(plan, base, options, engine) for plan in plans]
        else:
            sources = sources_for_run(plans, options, engine)
        jobs = _prepare(plans, sources, scorers, engine)
        invocation = _begin_invocation(plans, options)
        with _noting_how_to_resume(plans):
            for position in _running_order(len(plans), jobs):
                plan = plans[position]
                source = sources[position]
                try:
                    with engine.in_use():
                        if isinstance(source, Complete):
                            log.info("%s is already done: %s", plan.title, source.folder.path)
                            folder = reuse_complete_run(plan, source.folder, invocation)
                        else:
                            with ActiveRun(plan, jobs[position], source, invocation, tuple(done)) as run:
                                run.advance(len(plan.problems), progress)
                                folder = run.finish(progress)
                except EvaluatorError as error:
                    if plan.place is None:
                        raise
                    log.warning("%s failed: %s", plan.title, error)
                    failed.append(plan)
                else:
                    done.append(Done(position, plan, folder, reused=isinstance(source, Complete)))
                    yield done[-1]
    if failed:
        raise FailedCells(failed)


@contextmanager
def racing_runs(
    plans: Sequence[Plan], race: Race, options: RunOptions, engine: Engine
) -> Iterator[list[ActiveRun]]:
    """Yields a run for each plan, for a race to advance in turns. Nothing is loaded or written yet."""
    scorers = _load_scorers(plans, options)
    plans = with_corrections(plans, RunIndex(options.out), are_shared=True)
    with _locked(plans, options.out):
        sources = sources_for_race(plans, race, options, engine)
        jobs = _prepare(plans, sources, scorers, engine, first_look=race.looks[0])
        invocation = _begin_invocation(plans, options)
        with _noting_how_to_resume(plans), ExitStack() as stack:
            runs: list[ActiveRun] = []
            for position, plan in enumerate(plans):
                run = ActiveRun(plan, jobs[position], sources[position], invocation, tuple(runs))
                runs.append(stack.enter_context(run))
            yield runs


def _load_scorers(plans: Sequence[Plan], options: RunOptions) -> list[Scorer | None]:
    return [load_scorer(plan.contract.strategy, is_trusted=options.trust_scorer) for plan in plans]


@contextmanager
def _locked(plans: Sequence[Plan], out: Path) -> Iterator[None]:
    """Keeps other commands from making the same runs meanwhile."""
    keys = dict.fromkeys((plan.contract.name, value_sha256(plan.hashes_with(None))) for plan in plans)
    with ExitStack() as stack:
        for name, rules in keys:
            stack.enter_context(claimed(out, name, rules))
        yield


@contextmanager
def _noting_how_to_resume(plans: Sequence[Plan]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as error:
        if any(plan.contract.is_served for plan in plans):
            error.add_note(NEEDS_REUSE)
        raise


def _prepare(
    plans: Sequence[Plan],
    sources: Sequence[Source],
    scorers: Sequence[Scorer | None],
    engine: Engine,
    first_look: int | None = None,
) -> dict[int, Job]:
    """Returns a job for each plan that has no complete run, by position. A race's are sized for its `first_look`."""
    positions = [position for position, source in enumerate(sources) if not isinstance(source, Complete)]
    if not positions:
        return {}
    cold_jobs = prepare_jobs([plans[position] for position in positions], engine)
    samplers = [cold.sampler for cold in cold_jobs]
    jobs = {}
    for position, cold in zip(positions, cold_jobs, strict=True):
        source = sources[position]
        job = replace(cold, scorer=scorers[position])
        if first_look:
            job = replace(job, sampler=job.sampler.sized_for_looks(samplers, first_look))
        if base := base_of(source):
            job = base.extension.apply(job)
        if not cold.is_same_under(job.sampler.conditions.tuning):
            job = replace(job, lineage=replace(job.lineage, may_differ_from_cold_run=True))
        if isinstance(source, Unfinished):  # It is finished as it began, and then corrected.
            begun_with = stored_corrections(source.folder.path, source.folder.read_record().verdicts)
            job = replace(job, plan=replace(job.plan, corrections=begun_with))
        if job.plan.contract.strategy.reward_model:
            job = replace(job, reward_model=engine.reward_model(job.plan.contract))
        jobs[position] = job
    return jobs


def _running_order(count: int, jobs: Mapping[int, Job]) -> list[int]:
    """Returns the positions of `count` plans: those that need no job, and then the jobs, so that nothing starts twice.

    Each job moves up behind the earlier ones with which it shares the most: a process, an engine or weights.
    """
    first_with: dict[tuple[Hashable, ...], int] = {}
    ranks = {}
    for position, job in jobs.items():
        key = job.sampler.engine_key
        ranks[position] = [first_with.setdefault(key[: depth + 1], position) for depth in range(len(key))]
    return sorted(range(count), key=lambda position: ranks.get(position, []))


def _begin_invocation(plans: Sequence[Plan], options: RunOptions) -> Invocation:
    places: dict[str, dict[int, Place]] = defaultdict(dict)
    for plan in plans:
        if plan.place:
            places[plan.place.name][plan.place.position] = plan.place
    return Invocation(options, {name: SweepRecord.begin(cells.values()) for name, cells in places.items()})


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
