"""The second step: opening a run, filling it up to a number of problems, and finishing it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from time import perf_counter
from typing import Any, NamedTuple, Self

import polars as pl
import pyarrow as pa

from evaluator.contract.model_pin import require_same_files
from evaluator.contract.paths import absolute_paths
from evaluator.contract.schema import Strategy
from evaluator.engines.interface import OutputTooLong
from evaluator.errors import EngineError, InputError
from evaluator.runner.derive import with_current_corrections, with_current_labels
from evaluator.runner.generation import Progress, generate_attempts, kept_attempts, tasks_for
from evaluator.runner.job import Job
from evaluator.runner.options import RunOptions
from evaluator.runner.plan import Plan
from evaluator.runner.provenance import create_run
from evaluator.runner.recorder import Recorder
from evaluator.runner.rewarding import COLUMNS, Rewarded, score_with_reward_model
from evaluator.runner.sources import Source, Unfinished, base_of
from evaluator.scoring.calls import score_calls
from evaluator.scoring.opened_thoughts import shows_opened_thought
from evaluator.store.folder import RunFolder
from evaluator.store.ledger import log_opening
from evaluator.store.parts import whole_parts
from evaluator.store.record import Raced
from evaluator.store.sweep_record import SweepRecord
from evaluator.store.uses import mark_used
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Invocation:
    """What the runs of one command share."""

    options: RunOptions
    sweeps: Mapping[str, SweepRecord] = field(default_factory=dict)

    def record_in_sweep(self, plan: Plan, folder: RunFolder) -> None:
        if plan.place:
            sweep = self.sweeps[plan.place.name]
            sweep.set_run(plan.place, folder.read_record().run_id)
            sweep.write(self.options.out)


class Done(NamedTuple):
    position: int  # of its plan, in the order in which the plans were asked for
    plan: Plan
    folder: RunFolder
    reused: bool  # whether the run was complete before this command


def reuse_complete_run(plan: Plan, folder: RunFolder, invocation: Invocation) -> RunFolder:
    """Takes a stored run for a plan. Returns that run, or a copy with the plan's labels and corrections."""
    with RunWriter(folder, (), folder.read_record()) as writer:
        writer.finish()  # It may have been stopped while it cleaned up.
    folder = with_current_corrections(with_current_labels(folder, plan), plan)
    mark_used(folder, plan.checkpoint_step)
    invocation.record_in_sweep(plan, folder)
    return folder


class ActiveRun:
    """A job being carried out. Use it in a `with` block, which records how an unfinished run ended."""

    def __init__(
        self,
        plan: Plan,
        job: Job,
        source: Source,
        invocation: Invocation,
        earlier: Sequence["Done | ActiveRun"],
    ) -> None:
        """Opens nothing yet. `earlier` are the runs of the same command that come before this one."""
        self.plan = plan  # A resumed job's own plan has the corrections that its run began with.
        self.job = job
        self.folder: RunFolder | None = None
        self.problems = 0  # how many of the plan's first problems the run has
        self._unfinished = source.folder if isinstance(source, Unfinished) else None
        self._base = base_of(source)
        self._invocation = invocation
        self._earlier = earlier
        self._writer: RunWriter | None = None
        self._stack = ExitStack()
        if self._base and self._base.stands_in:
            self.folder = self._base.extension.folder
            self.problems = min(self._base.extension.record.problems, len(plan.problems))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: Any) -> None:
        self._stack.__exit__(kind, error, traceback)

    def advance(self, count: int, progress: Progress) -> None:
        """Makes sure that the run has its first `count` problems."""
        if count <= self.problems:
            return
        self._share_outputs(count, progress)
        if self._writer is None:
            self._writer = self._open()
        if self._base:  # The run takes in all of its base, so that a replay can make the same batches.
            count = max(count, min(self._base.extension.record.problems, len(self.job.stored.finished)))
        self.problems = self._fill(self._writer, count, progress)

    def answers(self) -> pl.LazyFrame:
        """Returns the rows that count for the run's score so far."""
        assert self.folder
        if self._writer:
            revise = self._revision(self._shows_opened_thought(self.folder))
            columns = ["row_id", "problem_sha256", "reference", "role", "selected", "correct"]
            parts = [revise(part).select(columns) for part in whole_parts(self.folder.parts)]
            rows = pl.DataFrame(pa.concat_tables(parts)).lazy()
        else:
            rows = self.folder.scan()
        return rows.filter(
            "selected" if self.plan.contract.strategy.method.selects else pl.col("role") == "answer"
        )

    def finish(self, progress: Progress, raced: Raced | None = None) -> RunFolder:
        """Completes the run with the problems that it has, and returns its folder."""
        assert self.folder
        if self._writer:
            self._complete(self._writer, progress, raced)
        if self._unfinished or not self._writer:
            self.folder = reuse_complete_run(self.plan, self.folder, self._invocation)
        return self.folder

    def _share_outputs(self, count: int, progress: Progress) -> None:
        """Takes the calls of an earlier run of the command that differs only in name, scoring or selection."""
        for twin in self._earlier:
            if twin.folder is None or twin.plan.outputs_key != self.plan.outputs_key:
                continue
            if isinstance(twin, ActiveRun):
                twin.advance(count, progress)
            if twin.folder.read_record().data_hash == self.plan.hashes["data_hash"]:
                if not self._writer:
                    log.info(
                        "%s has the outputs of %s, so it generates none.", self.plan.title, twin.folder.path
                    )
                self.job = self.job.with_outputs_of(twin.folder)
                return

    def _open(self) -> RunWriter:
        plan = self.plan
        options = self._invocation.options
        row_ids = [problem.row_id for problem in plan.problems]
        after_runs = [run.folder.read_record().run_id for run in self._earlier if run.folder]
        if after_runs:  # A trainer may have rewritten a folder since it was pinned.
            require_same_files(plan.contract.model, "this machine")
        keys = _extent(plan) | {"raced": None, "after_runs": after_runs}
        if self._unfinished:
            log.info("Resuming %s", self._unfinished.path)
            writer = RunWriter(
                self._unfinished, row_ids, self._unfinished.read_record().model_copy(update=keys)
            )
        else:
            keys["unseal_reason"] = options.unseal if plan.sealed else None
            writer = create_run(
                options.out, plan.contract, row_ids, plan.corrections, _record_keys(self.job) | keys
            )
        self._stack.enter_context(writer)
        self.folder = writer.folder
        self._invocation.record_in_sweep(plan, writer.folder)
        log_opening(options.out, writer.record)
        return writer

    def _fill(self, writer: RunWriter, count: int, progress: Progress) -> int:
        """Stores the first `count` problems and the rest of their last batch. Returns how many the run has."""
        job = self.job
        scores = writer.stored_scores()
        is_stored = [problem.row_id in scores for problem in self.plan.problems]
        unstored = [position for position, stored in enumerate(is_stored) if not stored]
        # A run that was stopped may have gaps, and these are closed.
        last_stored = max((position for position, stored in enumerate(is_stored) if stored), default=0)
        positions = [position for position in unstored if position < max(count, last_stored)]
        if not positions:
            return len(scores)
        if not scores:  # No rows are stored, so the current tuning holds.
            conditions = job.sampler.conditions
            writer.update(
                **{"tuning": conditions.tuning, "determinism": conditions.determinism}
                | job.lineage.record_keys()
            )

        needs_engine = any(map(job.calls_to_make, positions))
        if needs_engine:
            if scores:
                job = job.tuned(writer.record.tuning)
            last_task = tasks_for(job, positions)[-1]
            positions += [position for position in unstored if positions[-1] < position <= last_task[-1]]
            _start(job, writer, is_resumed=bool(scores), is_quiet=bool(scores and self.problems))

        total = len(scores) + len(positions)
        progress.begin(self.plan.title, total, len(scores), sum(scores.values()))
        try:
            with closing(Recorder(job, writer, progress)) as recorder:
                for kept in kept_attempts(job, positions):
                    recorder.add(kept)
                if needs_engine:
                    with closing(generate_attempts(job, positions, progress)) as results:
                        for number, generated in enumerate(results):
                            if number == 0:
                                _record_observed(job, writer, has_rows=bool(scores or job.stored.finished))
                            recorder.add(generated)
        finally:
            progress.end()
        return total

    def _complete(self, writer: RunWriter, progress: Progress, raced: Raced | None) -> None:
        """Settles what needs all the outputs, and merges the parts."""
        is_opened = self._shows_opened_thought(writer.folder)
        if is_opened:
            log.info(
                "%s: the outputs show that the server's chat template opens the thought.", self.plan.title
            )
            writer.update(opens_thought=True)
        try:
            rewarded = self._reward(writer, progress)
        except OutputTooLong as error:
            samples = self._save_samples(writer.folder, progress)
            raise InputError(
                f"{error} The samples are kept as {samples.path}, which `rescore` takes."
            ) from error
        if rewarded:
            writer.update(scorer_engine=rewarded.engine)
        if raced:
            writer.update(raced=raced, **_extent(self.plan.first(self.problems)))
        writer.finish(self._revision(is_opened, rewarded))

    def _reward(self, writer: RunWriter, progress: Progress) -> Rewarded | None:
        """Scores the stored outputs with the job's reward model, if it has one."""
        if self.job.reward_model is None:
            return None
        rows = (row for table in writer.merged() for row in table.select(COLUMNS).to_pylist())
        prefill = self.job.rules().prefill
        return score_with_reward_model(
            self.job.reward_model, rows, self.plan.calls, prefill, writer.folder.log_file, progress
        )

    def _save_samples(self, folder: RunFolder, progress: Progress) -> RunFolder:
        """Stores a folder's outputs as a complete run that selects nothing."""
        contract = self.plan.contract.model_copy(update={"strategy": Strategy()})
        plan = replace(self.plan, contract=contract, place=None)
        job = Job(plan, self.job.sampler).with_outputs_of(folder)
        with ActiveRun(plan, job, None, self._invocation, ()) as samples:
            samples.advance(self.problems, progress)
            return samples.finish(progress)

    def _shows_opened_thought(self, folder: RunFolder) -> bool:
        """Returns whether the outputs show that a server's chat template, which we cannot see, opens the thought."""
        if self.job.sampler.conditions.opens_thought is not None:
            return False
        rows = (
            row
            for part in whole_parts(folder.parts)
            for row in part.select(["output", "finish_reason"]).to_pylist()
        )
        return shows_opened_thought(
            self.job.rules().thought, ((row["output"], row["finish_reason"]) for row in rows)
        )

    def _revision(self, is_opened: bool, rewarded: Rewarded | None = None) -> Callable[[pa.Table], pa.Table]:
        """Returns a function that scores whole problems again, if the thought was opened or there are rewards."""
        rules = self.job.rules().changed(opens_thought=True) if is_opened else self.job.rules()

        def scored_again(table: pa.Table) -> pa.Table:
            rows = table.to_pylist()
            if rewarded:
                rewarded.fill(rows)
            for _, calls in groupby(rows, itemgetter("row_id")):
                score_calls(list(calls), rules, self.plan.contract.strategy.method)
            return pa.Table.from_pylist(rows, table.schema)

        return scored_again if is_opened or rewarded else lambda table: table


def _record_keys(job: Job) -> dict[str, Any]:
    """Returns the keys of a new run's run.json that its job decides."""
    plan = job.plan
    contract = plan.contract
    keys = {
        "origin": "generated",
        "model_id": contract.model.id,
        "model_revision": contract.model.revision,
        "checkpoint_step": plan.checkpoint_step,
        "strategy": contract.strategy.kind,
        "split": plan.split,
        "split_role": plan.split_role,
        "source_problems": plan.source_problems,
        "eligible_problems": plan.eligible_problems,
        "dropped_rows": plan.dropped_rows,
        "encoding": plan.encoding,
        "prefill": contract.prompt.prefill,
        "examples": vars(plan.examples),
        "paths": absolute_paths(contract.model_dump()),
        "sweep": plan.place.as_stored() if plan.place else None,
    }
    return keys | plan.hashes | job.sampler.conditions._asdict() | job.lineage.record_keys()


def _extent(plan: Plan) -> dict[str, Any]:
    """Returns the keys of run.json that say which problems a run has."""
    sealed = [overlap.describe() for overlap in plan.sealed]
    return {"problems": len(plan.problems), "data_hash": plan.hashes["data_hash"], "sealed_sets": sealed}


def _start(job: Job, writer: RunWriter, *, is_resumed: bool, is_quiet: bool) -> None:
    conditions = job.sampler.conditions
    log_file = writer.folder.log_file
    if not is_quiet:
        engine = job.plan.contract.generation.engine
        log.info("%s: %s on %s, logging to %s", job.plan.title, engine, conditions.device, log_file)
    pa.array([0])  # Its first call imports pandas, which is best done while the worker imports its engine.
    started = perf_counter()
    effective = job.sampler.start(log_file)
    if is_resumed and (changed := writer.record.engine_changes(effective)):
        raise EngineError(
            f"{writer.folder.path} cannot be resumed: the engine now has another {', '.join(changed)}. "
            "Undo that change, or pass --fresh."
        )
    writer.add_time("load_seconds", perf_counter() - started)
    writer.update(status="running", engine_settings=effective, replicas=conditions.replicas)


def _record_observed(job: Job, writer: RunWriter, *, has_rows: bool) -> None:
    observed = job.sampler.observed
    before = writer.record.served_model
    if has_rows and before and (now := observed.get("served_model")) not in (None, before):
        raise EngineError(
            f"{writer.folder.path} cannot be resumed: its replies came from {before}, and now they come from {now}. "
            "Serve the first again, or start a new run with `run --fresh`."
        )
    if observed:
        writer.update(**observed)
