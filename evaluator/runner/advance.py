"""The second step: opening a run, filling it up to a number of problems, and finishing it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from operator import itemgetter
from time import perf_counter
from typing import Any, Self

import polars as pl
import pyarrow as pa

from evaluator.contract.document import to_toml
from evaluator.contract.model_pin import require_same_files
from evaluator.contract.paths import absolute_paths
from evaluator.contract.schema import Strategy
from evaluator.engines.interface import OutputTooLong, RewardModel
from evaluator.errors import EngineError, InputError
from evaluator.runner.derive import with_current_corrections, with_current_labels
from evaluator.runner.generation import Progress, generate, kept, tasks_for
from evaluator.runner.job import Job
from evaluator.runner.options import RunOptions
from evaluator.runner.plan import Plan
from evaluator.runner.provenance import provenance
from evaluator.runner.recorder import Recorder
from evaluator.runner.rewarding import COLUMNS, Rewarded, reward
from evaluator.runner.sources import Source
from evaluator.runner.strategies.scorers import Scorer
from evaluator.scoring.calls import score_calls
from evaluator.scoring.opened_thoughts import OpenedThoughts
from evaluator.store.folder import RunFolder
from evaluator.store.ledger import log_opening
from evaluator.store.parts import whole_parts
from evaluator.store.record import Raced, RunRecord
from evaluator.store.sweep_record import SweepRecord
from evaluator.store.uses import mark_used
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Run:
    """A plan being carried out. Use it in a `with` block, which records how an unfinished run ended."""

    plan: Plan
    source: Source
    options: RunOptions
    peers: Sequence["Run"]  # the runs of its command, in running order
    sweep: SweepRecord | None = None
    scorer: Scorer | None = None
    reward_model: RewardModel | None = None
    job: Job = field(init=False)  # A run that is stored whole needs none.
    problems: int = 0  # how many of the plan's first problems it has
    folder: RunFolder | None = None
    has_failed: bool = False
    _writer: RunWriter | None = None
    _stack: ExitStack = field(default_factory=ExitStack)

    def __post_init__(self) -> None:
        if stored := self.source.stored:
            self.folder, self.problems = stored, min(stored.read_record().problems, len(self.plan.problems))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: Any) -> None:
        self.has_failed = error is not None
        self._stack.__exit__(kind, error, traceback)

    def advance(self, count: int, progress: Progress) -> None:
        """Makes sure that it has its first `count` problems."""
        if count <= self.problems:
            return
        self._share_outputs(count, progress)
        writer = self._writer = self._writer or self._open()
        if (
            base := self.source.base
        ):  # It takes in all of its base, so that a replay can make the same batches.
            count = max(count, min(base.record.problems, len(self.job.stored.finished)))
        self.problems = self._fill(writer, count, progress)

    def answers(self) -> pl.LazyFrame:
        """Returns the rows that count for its score so far."""
        assert self.folder
        if self._writer:
            revise = self._revision(self._shows_opened_thought())
            columns = ["row_id", "problem_sha256", "reference", "role", "selected", "correct"]
            parts = [revise(part).select(columns) for part in whole_parts(self.folder.parts)]
            rows = pl.DataFrame(pa.concat_tables(parts)).lazy()
        else:
            rows = self.folder.scan()
        return rows.filter(
            "selected" if self.plan.contract.strategy.method.selects else pl.col("role") == "answer"
        )

    def finish(self, progress: Progress, raced: Raced | None = None) -> RunFolder:
        """Completes it with the problems that it has. Only now can a reward model score them."""
        assert self.folder
        if (writer := self._writer) is None:
            return self._take_stored(self.folder)
        if is_opened := self._shows_opened_thought():
            log.info(
                "%s: the outputs show that the server's chat template opens the thought.", self.plan.title
            )
            writer.update(opens_thought=True)
        if rewarded := self._rewards(writer, progress):
            writer.update(scorer_engine=rewarded.engine)
        if raced:
            writer.update(raced=raced, **_extent(self.plan.first(self.problems)))
        writer.finish(self._revision(is_opened, rewarded))
        return self._take_stored(writer.folder) if self.source.unfinished else writer.folder

    def _earlier(self) -> list[tuple["Run", RunFolder]]:
        earlier = takewhile(lambda run: run is not self, self.peers)
        return [(run, run.folder) for run in earlier if run.folder and not run.has_failed]

    def _share_outputs(self, count: int, progress: Progress) -> None:
        """Takes the calls of an earlier run of the command that differs only in name, scoring or selection."""
        for twin, _ in self._earlier():
            if twin.plan.outputs_key == self.plan.outputs_key:
                twin.advance(count, progress)
                assert twin.folder
                if twin.folder.read_record().data_hash == self.plan.hashes["data_hash"]:
                    if not self._writer:
                        log.info(
                            "%s has the outputs of %s, so it generates none.",
                            self.plan.title,
                            twin.folder.path,
                        )
                    self.job = self.job.with_outputs_of(twin.folder)
                    return

    def _open(self) -> RunWriter:
        plan, out = self.plan, self.options.out
        row_ids = [problem.row_id for problem in plan.problems]
        facts = _extent(plan) | {
            "raced": None,
            "after_runs": [folder.read_record().run_id for _, folder in self._earlier()],
        }
        if facts["after_runs"]:  # A trainer may have rewritten a folder since it was pinned.
            require_same_files(plan.contract.model, "this machine")
        if folder := self.source.unfinished:
            log.info("Resuming %s", folder.path)
            writer = RunWriter(folder, row_ids, folder.read_record().model_copy(update=facts))
        else:
            record = _new_record(
                self.job, facts | {"unseal_reason": self.options.unseal if plan.sealed else None}
            )
            contract = to_toml(plan.contract, out / record.run_id)
            writer = RunWriter.create(out, row_ids, contract, record, plan.corrections)
        self._stack.enter_context(writer)
        self._place(writer.folder)
        log_opening(out, writer.record)
        return writer

    def _take_stored(self, folder: RunFolder) -> RunFolder:
        with RunWriter(folder, (), folder.read_record()) as writer:
            writer.finish()  # It may have been stopped while it cleaned up.
        folder = with_current_corrections(with_current_labels(folder, self.plan), self.plan)
        mark_used(folder, self.plan.checkpoint_step)
        self._place(folder)
        return folder

    def _place(self, folder: RunFolder) -> None:
        self.folder = folder
        if self.sweep and self.plan.place:
            self.sweep.set_run(self.plan.place, folder.read_record().run_id)
            self.sweep.write(self.options.out)

    def _fill(self, writer: RunWriter, until: int, progress: Progress) -> int:
        """Stores the first problems and the rest of their last batch. Returns how many the run has."""
        job, problems, done = (
            self.job._replace(scorer=self.scorer),
            self.plan.problems,
            writer.stored_scores(),
        )
        missing = [position for position, problem in enumerate(problems) if problem.row_id not in done]
        # A run that was stopped may have gaps, and these are closed.
        reached = max(
            (position for position, problem in enumerate(problems) if problem.row_id in done), default=0
        )
        wanted = [position for position in missing if position < max(until, reached)]
        if not wanted:
            return len(done)
        if not done:  # No rows are stored, so use the current tuning.
            conditions = job.sampler.conditions
            writer.update(**{"tuning": conditions.tuning, "determinism": conditions.determinism, **job.facts})
        if any(map(job.missing, wanted)):
            job = job.tuned(writer.record.tuning) if done else job
            last = max(*tasks_for(job, wanted)[-1], wanted[-1])
            wanted = [position for position in missing if position <= last]
            _start(job, writer, is_resumed=bool(done), is_quiet=bool(done and self.problems))
        progress.begin(self.plan.title, len(done) + len(wanted), len(done), sum(done.values()))
        try:
            with closing(Recorder(job, writer, progress)) as recorder:
                for stored in kept(job, wanted):
                    recorder.add(stored)
                if any(map(job.missing, wanted)):
                    with closing(generate(job, wanted, progress)) as results:
                        for count, generated in enumerate(results):
                            if not count:
                                _record_observed(job, writer, has_rows=bool(done or job.stored.finished))
                            recorder.add(generated)
        finally:
            progress.end()
        return len(done) + len(wanted)

    def _rewards(self, writer: RunWriter, progress: Progress) -> Rewarded | None:
        if self.reward_model is None:
            return None
        rows = (row for table in writer.merged() for row in table.select(COLUMNS).to_pylist())
        prefill, log_file = self.job.rules().prefill, writer.folder.log_file
        try:
            return reward(self.reward_model, rows, self.plan.calls, prefill, log_file, progress)
        except OutputTooLong as error:
            contract = self.plan.contract.model_copy(update={"strategy": Strategy()})
            with Run(
                replace(self.plan, contract=contract, place=None), Source(), self.options, ()
            ) as samples:
                samples.job = self.job._replace(plan=samples.plan).with_outputs_of(writer.folder)
                samples.advance(self.problems, progress)
                folder = samples.finish(progress)
            raise InputError(
                f"{error} The samples are kept as {folder.path}, which `rescore` takes."
            ) from error

    def _shows_opened_thought(self) -> bool:
        """A server's chat template cannot be seen, so only its outputs show that it opens the thought."""
        assert self.folder
        opened = OpenedThoughts(self.job.rules().thought)
        if self.job.sampler.conditions.opens_thought is None:
            for part in whole_parts(self.folder.parts):
                for row in part.select(["output", "finish_reason"]).to_pylist():
                    opened.add(row["output"], row["finish_reason"])
        return bool(opened)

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


def _extent(plan: Plan) -> dict[str, Any]:
    """Returns the keys of run.json that say which problems a run has."""
    sealed = [overlap.describe() for overlap in plan.sealed]
    return {"problems": len(plan.problems), "data_hash": plan.hashes["data_hash"], "sealed_sets": sealed}


def _new_record(job: Job, facts: dict[str, Any]) -> RunRecord:
    plan, contract = job.plan, job.plan.contract
    return RunRecord.begin(
        contract.name,
        origin="generated",
        model_id=contract.model.id,
        model_revision=contract.model.revision,
        checkpoint_step=plan.checkpoint_step,
        strategy=contract.strategy.kind,
        split=plan.split,
        split_role=plan.split_role,
        source_problems=plan.source_problems,
        eligible_problems=plan.eligible_problems,
        dropped_rows=plan.dropped_rows,
        encoding=plan.encoding,
        prefill=contract.prompt.prefill,
        examples=vars(plan.examples),
        paths=absolute_paths(contract.model_dump()),
        sweep=plan.place.as_stored() if plan.place else None,
        **provenance(),
        **{**plan.hashes, **job.sampler.conditions._asdict(), **job.facts, **facts},
    )


def _start(job: Job, writer: RunWriter, *, is_resumed: bool, is_quiet: bool) -> None:
    conditions, log_file = job.sampler.conditions, writer.folder.log_file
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
    observed, before = job.sampler.observed, writer.record.served_model
    if has_rows and before and (now := observed.get("served_model")) not in (None, before):
        raise EngineError(
            f"{writer.folder.path} cannot be resumed: its replies came from {before}, and now they come from {now}. "
            "Serve the first again, or start a new run with `run --fresh`."
        )
    if observed:
        writer.update(**observed)
