"""Carrying contracts out."""

import logging
from collections import Counter, defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from evaluator.contract.model_pin import require_same_files
from evaluator.contract.sweeps import Place
from evaluator.engines.interface import Engine
from evaluator.errors import EngineError, EvaluatorError, InputError, listed
from evaluator.runner.checkpoints import checkpoint_plans
from evaluator.runner.finishing import finish
from evaluator.runner.generation import Progress, generate
from evaluator.runner.job import Job, in_running_order, prepare_jobs
from evaluator.runner.plan import Plan, make_plans
from evaluator.runner.recorder import Recorder
from evaluator.runner.resume import open_run, runs_to_resume
from evaluator.runner.reuse import run_to_reuse, with_current_labels
from evaluator.runner.strategies.scorers import Scorer, load_scorer
from evaluator.store.folder import RunFolder
from evaluator.store.index import RunIndex, mark_used
from evaluator.store.ledger import log_opening
from evaluator.store.lock import claimed
from evaluator.store.sweep_record import SweepRecord
from evaluator.store.writer import RunWriter
from evaluator.util.files import require_writable
from evaluator.util.hashing import value_sha256

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunOptions:
    overrides: Mapping[str, object]
    out: Path
    fresh: bool = False
    unseal: str | None = None
    trust_scorer: bool = False
    checkpoints: Path | None = None
    reuse: bool = False
    watch: bool = False
    checkpoint_step: int | None = None

    def __post_init__(self) -> None:
        if self.fresh and self.reuse:
            raise InputError("--fresh always generates, and --reuse avoids it. Give one.")
        if self.checkpoint_step is not None and (
            type(self.checkpoint_step) is not int or self.checkpoint_step < 0
        ):
            raise InputError(f"checkpoint_step is {self.checkpoint_step!r}. Give a whole number, from 0.")


class FailedCells(EngineError):
    """Raised once all the other cells of a sweep are done. `sweeps` names the sweeps of the failed ones."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        super().__init__(
            f"these cells failed, as said above: {listed([plan.title for plan in plans])}. "
            "The same command makes only what is missing."
        )
        self.sweeps = [plan.place.name for plan in plans if plan.place]


class Done(NamedTuple):
    position: int  # of its plan, in the order in which the plans were asked for
    plan: Plan
    folder: RunFolder
    reused: bool  # whether the run was complete before this command


def execute(
    paths: Sequence[Path], options: RunOptions, engine: Engine, progress: Progress
) -> Generator[Done, None, None]:
    """Checks every plan, and then yields each one's run as it completes."""
    out = options.out
    require_writable(out)
    plans = _plans(paths, options)
    scorers = [load_scorer(plan.contract.strategy, is_trusted=options.trust_scorer) for plan in plans]
    with ExitStack() as stack:
        for name, identity in dict.fromkeys(
            (plan.contract.name, value_sha256(plan.hashes)) for plan in plans
        ):
            stack.enter_context(claimed(out, name, identity))
        index = RunIndex(out)
        reused = _reusable(plans, options, index, engine)
        new = {position: plan for position, plan in enumerate(plans) if position not in reused}
        jobs = (
            in_running_order(dict(zip(new, prepare_jobs(list(new.values()), engine), strict=True)))
            if new
            else {}
        )
        resumed = [None for _ in jobs] if options.fresh else runs_to_resume(list(jobs.values()), index)
        sweeps = _begin_sweeps(plans)

        def take(plan: Plan, folder: RunFolder) -> None:
            if plan.place:
                sweeps[plan.place.name].set_run(plan.place, folder.path)
                sweeps[plan.place.name].write(out)

        def take_stored(plan: Plan, folder: RunFolder) -> RunFolder:
            folder = with_current_labels(folder, plan)
            mark_used(folder, plan.checkpoint_step)
            take(plan, folder)
            return folder

        for position, stored in reused.items():
            log.info("%s is already done: %s", plans[position].title, stored.path)
            yield Done(position, plans[position], take_stored(plans[position], stored), reused=True)
        completed: list[RunFolder] = []
        failed: list[Plan] = []
        for (position, job), folder in zip(jobs.items(), resumed, strict=True):
            was_complete = folder is not None and folder.is_complete
            try:
                if completed:  # A trainer may have rewritten a folder since it was pinned.
                    require_same_files(job.plan.contract.model, "this machine")
                with engine.in_use(), open_run(job, out, folder, completed, options.unseal) as writer:
                    take(job.plan, writer.folder)
                    log_opening(out, writer.record)
                    if not writer.folder.is_complete:
                        _fill(job, writer, progress, scorers[position])
                    finish(job, writer)
            except EvaluatorError as error:
                if job.plan.place is None:
                    raise
                log.warning("%s failed: %s", job.plan.title, error)
                failed.append(job.plan)
            else:
                completed.append(writer.folder)
                yield Done(
                    position,
                    job.plan,
                    take_stored(job.plan, folder) if folder else writer.folder,
                    was_complete,
                )
        if failed:
            raise FailedCells(failed)


def _reusable(
    plans: Sequence[Plan], options: RunOptions, index: RunIndex, engine: Engine
) -> dict[int, RunFolder]:
    # A job's checkpoints are not evaluated again for a change of machine.
    must_match = None if options.checkpoints and not options.reuse else engine
    return {
        position: folder
        for position, plan in enumerate(plans)
        if not options.fresh and (options.reuse or options.checkpoints or plan.place)
        if (folder := run_to_reuse(plan, index, must_match))
        # Nothing pins a server's weights, so only a sweep that was stopped keeps its cells.
        if options.reuse or not plan.contract.is_served or _is_of_stopped_sweep(folder, plan, index)
    }


def _is_of_stopped_sweep(folder: RunFolder, plan: Plan, index: RunIndex) -> bool:
    entries = [slot.entry for slot in index.cells(plan.place.name)] if plan.place else []
    is_stopped = any(entry is None or entry.is_unfinished for entry in entries)
    return is_stopped and any(entry and entry.folder == folder for entry in entries)


def _begin_sweeps(plans: Sequence[Plan]) -> dict[str, SweepRecord]:
    places: dict[str, dict[int, Place]] = defaultdict(dict)
    for plan in plans:
        if plan.place:
            places[plan.place.name][plan.place.position] = plan.place
    return {name: SweepRecord.begin(cells.values()) for name, cells in places.items()}


def _plans(paths: Sequence[Path], options: RunOptions) -> list[Plan]:
    if options.unseal is not None and not options.unseal.strip():
        raise InputError('--unseal needs a reason, as in --unseal "final figure for the paper".')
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
    return plans


def _fill(job: Job, writer: RunWriter, progress: Progress, scorer: Scorer | None) -> None:
    name, problems, log_file = job.plan.title, job.plan.problems, writer.folder.log_file
    done = writer.stored_scores()
    wanted = [position for position, problem in enumerate(problems) if problem.row_id not in done]
    if not wanted:
        return

    conditions = job.sampler.conditions
    if done:
        job = Job(job.plan, job.sampler.tuned(writer.record.tuning))
    else:  # No rows are stored, so use the current tuning.
        writer.update(tuning=conditions.tuning, determinism=conditions.determinism)
    log.info(
        "%s: %s on %s, logging to %s", name, job.plan.contract.generation.engine, conditions.device, log_file
    )
    started = perf_counter()
    effective = job.sampler.start(log_file)
    if done and (changed := writer.record.engine_changes(effective)):
        raise EngineError(
            f"{writer.folder.path} cannot be resumed: the engine now has another {', '.join(changed)}. "
            "Undo that change, or pass --fresh."
        )
    writer.add_time("load_seconds", perf_counter() - started)
    writer.update(status="running", engine_settings=effective, replicas=conditions.replicas)

    progress.begin(name, len(problems), len(done), sum(done.values()))
    try:
        with (
            closing(Recorder(job, writer, progress, scorer)) as recorder,
            closing(generate(job, wanted, progress)) as results,
        ):
            for count, generated in enumerate(results):
                if not count:
                    _record_observed(job, writer, is_resumed=bool(done))
                recorder.add(generated)
    finally:
        progress.end()


def _record_observed(job: Job, writer: RunWriter, *, is_resumed: bool) -> None:
    observed, before = job.sampler.observed, writer.record.served_model
    if is_resumed and before and (now := observed.get("served_model")) not in (None, before):
        raise EngineError(
            f"{writer.folder.path} cannot be resumed: its replies came from {before}, and now they come from {now}. "
            "Serve the first again, or pass --fresh."
        )
    if observed:
        writer.update(**observed)
