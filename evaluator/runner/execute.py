"""Carrying contracts out."""

import logging
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from evaluator.contract.model_pin import require_same_files
from evaluator.contract.schema import Strategy
from evaluator.contract.sweeps import Place
from evaluator.engines.interface import Engine, OutputTooLong, RewardModel
from evaluator.errors import EngineError, EvaluatorError, InputError, listed
from evaluator.runner.checkpoints import checkpoint_plans
from evaluator.runner.extension import Extension
from evaluator.runner.filling import fill
from evaluator.runner.finishing import finish, rewards_for
from evaluator.runner.generation import Progress
from evaluator.runner.job import Job, in_running_order, prepare_jobs
from evaluator.runner.plan import Plan, make_plans
from evaluator.runner.resume import open_run, runs_to_resume
from evaluator.runner.reuse import run_to_reuse, suggest_extension, with_current_labels, with_outputs_of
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
        if self.unseal is not None and not self.unseal.strip():
            raise InputError('--unseal needs a reason, as in --unseal "final figure for the paper".')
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
    plans: Sequence[Plan],
    options: RunOptions,
    engine: Engine,
    progress: Progress,
    source: RunFolder | None = None,
) -> Generator[Done, None, None]:
    """Checks every plan, and then yields each one's run as it completes. They extend the `source`, if given."""
    out = options.out
    scorers = [load_scorer(plan.contract.strategy, is_trusted=options.trust_scorer) for plan in plans]
    with claim_all(plans, out):
        index = RunIndex(out)
        reused = _reusable(plans, options, index, engine)
        new = {position: plan for position, plan in enumerate(plans) if position not in reused}
        jobs = (
            in_running_order(dict(zip(new, prepare_jobs(list(new.values()), engine), strict=True)))
            if new
            else {}
        )
        rewards = {
            at: engine.reward_model(plan.contract)
            for at, plan in new.items()
            if plan.contract.strategy.reward_model
        }
        if source:
            jobs = {position: Extension(job.plan, source).apply(job) for position, job in jobs.items()}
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
        made = {plans[position].outputs_key: stored for position, stored in reused.items()}
        completed: list[RunFolder] = []
        failed: list[Plan] = []
        for (position, job), folder in zip(jobs.items(), resumed, strict=True):
            was_complete = folder is not None and folder.is_complete
            try:
                if twin := made.get(job.plan.outputs_key):
                    log.info("%s has the outputs of %s, so it generates none.", job.plan.title, twin.path)
                    job = with_outputs_of(twin, job)
                elif not (folder or source or options.fresh):
                    suggest_extension(job, index)
                if completed:  # A trainer may have rewritten a folder since it was pinned.
                    require_same_files(job.plan.contract.model, "this machine")
                with engine.in_use(), open_run(job, out, folder, completed, options.unseal) as writer:
                    take(job.plan, writer.folder)
                    log_opening(out, writer.record)
                    _complete(job, writer, progress, scorers[position], rewards.get(position))
            except EvaluatorError as error:
                if job.plan.place is None:
                    raise
                log.warning("%s failed: %s", job.plan.title, error)
                failed.append(job.plan)
            else:
                completed.append(writer.folder)
                made.setdefault(job.plan.outputs_key, writer.folder)
                yield Done(
                    position,
                    job.plan,
                    take_stored(job.plan, folder) if folder else writer.folder,
                    was_complete,
                )
        if failed:
            raise FailedCells(failed)


def _complete(
    job: Job, writer: RunWriter, progress: Progress, scorer: Scorer | None, model: RewardModel | None
) -> None:
    rewarded = None
    if not writer.folder.is_complete:
        fill(job, writer, progress, scorer)
        try:
            rewarded = rewards_for(job, writer, model, progress) if model else None
        except OutputTooLong as error:
            kept = _keep_samples(job, writer, progress)
            raise InputError(
                f"{error} The samples are kept as {kept.path}, which `rescore` takes."
            ) from error
    finish(job, writer, rewarded)


def _keep_samples(job: Job, stopped: RunWriter, progress: Progress) -> RunFolder:
    """Copies the outputs of a run that cannot select among them into one that does not select."""
    plan = replace(
        job.plan, contract=job.plan.contract.model_copy(update={"strategy": Strategy()}), place=None
    )
    job = with_outputs_of(stopped.folder, job._replace(plan=plan))
    with open_run(job, stopped.folder.path.parent, None, (), stopped.record.unseal_reason) as writer:
        _complete(job, writer, progress, None, None)
    return writer.folder


@contextmanager
def claim_all(plans: Sequence[Plan], out: Path) -> Iterator[None]:
    with ExitStack() as stack:
        for name, identity in dict.fromkeys(
            (plan.contract.name, value_sha256(plan.hashes)) for plan in plans
        ):
            stack.enter_context(claimed(out, name, identity))
        yield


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
