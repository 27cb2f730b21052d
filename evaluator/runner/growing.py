"""A run of a race. It is generated a look at a time, and ends as an ordinary run of its first problems."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from evaluator.contract.document import to_toml
from evaluator.contract.model_pin import require_same_files
from evaluator.engines.interface import Engine
from evaluator.runner.execute import RunOptions
from evaluator.runner.extension import GROWING_KEYS, Extension
from evaluator.runner.filling import fill
from evaluator.runner.finishing import finish, revision, shows_opened_thought
from evaluator.runner.generation import Progress
from evaluator.runner.job import Job, prepare_jobs
from evaluator.runner.plan import Plan
from evaluator.runner.resume import open_run, runs_to_resume
from evaluator.runner.reuse import possible_extensions, with_outputs_of
from evaluator.runner.strategies.scorers import Scorer, load_scorer
from evaluator.store.folder import RunFolder
from evaluator.store.index import RunIndex, mark_used
from evaluator.store.ledger import log_opening
from evaluator.store.parts import whole_parts
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


@dataclass
class GrowingRun:
    job: Job
    options: RunOptions
    stack: ExitStack  # It records how an unfinished run ended.
    scorer: Scorer | None
    source: Extension | None  # a stored run that has its first problems
    twin: "GrowingRun | None"  # an earlier run of the race that generates the same outputs
    resumed: RunFolder | None = None
    _writer: RunWriter | None = None
    _count: int = 0

    def grow(self, count: int, progress: Progress) -> None:
        """Makes sure that it has its first `count` problems."""
        if self._writer is None and self.source and _can_stand_for(self.source) and count <= self._stored:
            return
        if self._writer is None:
            self._writer = self._open()
        if self.twin:
            self.twin.grow(count, progress)
            if self.twin._writer:
                self.job = with_outputs_of(self.twin._writer.folder, self.job)
                self._writer.update(**self.job.facts)
        self._count = fill(self.job, self._writer, progress, self.scorer, max(count, self._stored_whole))

    def answers(self) -> pl.LazyFrame:
        """Returns the rows that count for its score so far."""
        if self._writer is None:
            assert self.source
            rows = self.source.folder.scan()
        else:
            revise = revision(self.job, shows_opened_thought(self.job, self._writer))
            columns = ["row_id", "problem_sha256", "reference", "role", "selected", "correct"]
            parts = [revise(part).select(columns) for part in whole_parts(self._writer.folder.parts)]
            rows = pl.DataFrame(pa.concat_tables(parts)).lazy()
        return rows.filter(
            "selected" if self.job.plan.contract.strategy.method.selects else pl.col("role") == "answer"
        )

    def end(self, engine: Engine) -> RunFolder:
        if (writer := self._writer) is None:
            assert self.source
            log.info("%s is the stored run %s", self.job.plan.title, self.source.folder.path)
            mark_used(self.source.folder, self.job.plan.checkpoint_step)
            return self.source.folder
        plan = self.job.plan.first(self._count)
        [cold] = [self.job] if plan.contract.is_served else prepare_jobs([plan], engine)
        with writer.shortened(
            self._count,
            to_toml(plan.contract, writer.folder.path),
            data_hash=plan.hashes["data_hash"],
            sealed_sets=[overlap.describe() for overlap in plan.sealed],
            may_differ_from_cold_run=writer.record.may_differ_from_cold_run
            or _rounds_otherwise(cold, writer.record.tuning),
        ):
            finish(self.job, writer)
        return writer.folder

    def _open(self) -> RunWriter:
        job, out = self.job, self.options.out
        require_same_files(job.plan.contract.model, "this machine")
        writer = self.stack.enter_context(open_run(job, out, self.resumed, (), self.options.unseal))
        log_opening(out, writer.record)
        engine, device = job.plan.contract.generation.engine, job.sampler.conditions.device
        log.info("%s: %s on %s, logging to %s", job.plan.title, engine, device, writer.folder.log_file)
        return writer

    @property
    def _stored(self) -> int:
        return min(self.source.record.problems, len(self.job.plan.problems)) if self.source else 0

    @property
    def _stored_whole(self) -> int:
        """A run takes in all of its source, so that a replay can make the source's batches again."""
        return min(self._stored, len(self.job.stored.finished))


def growing_runs(
    plans: Sequence[Plan], window: int, options: RunOptions, engine: Engine, stack: ExitStack
) -> list[GrowingRun]:
    """`window` is the number of problems between two looks."""
    scorers = [load_scorer(plan.contract.strategy, is_trusted=options.trust_scorer) for plan in plans]
    index, jobs, runs = RunIndex(options.out), prepare_jobs(plans, engine), list[GrowingRun]()
    for cold, scorer in zip(jobs, scorers, strict=True):
        job = cold._replace(sampler=cold.sampler.sized_for_looks([each.sampler for each in jobs], window))
        # Nothing pins a server's weights, so its stored outputs are taken only on request.
        may_reuse = not options.fresh and (options.reuse or not job.plan.contract.is_served)
        if source := _best_source(job, index) if may_reuse else None:
            job = source.apply(job)
        if _rounds_otherwise(cold, job.sampler.conditions.tuning):
            job = job._replace(facts={**job.facts, "may_differ_from_cold_run": True})
        twin = next((run for run in runs if run.job.plan.outputs_key == job.plan.outputs_key), None)
        runs.append(GrowingRun(job, options, stack, scorer, source, twin))
    if not options.fresh:
        for run, folder in zip(runs, runs_to_resume([run.job for run in runs], index), strict=True):
            run.resumed = None if folder and folder.is_complete else folder
    return runs


def _rounds_otherwise(cold: Job, tuning: Mapping[str, Any]) -> bool:
    contract = cold.plan.contract
    is_same = tuning == cold.sampler.conditions.tuning or cold.sampler.has_same_numerics(tuning)
    return not (is_same or contract.is_independent_of_batches)


def _best_source(job: Job, index: RunIndex) -> Extension | None:
    """Returns the stored run of this environment that has the most of the job's first problems."""
    planned = [(problem.row_id, problem.sha256, problem.reference) for problem in job.plan.problems]
    found = [
        each
        for each in possible_extensions(job.plan, index)
        if each.record.environment == job.sampler.conditions.environment
        and not any(f"generation.{key}" in each.grown for key in GROWING_KEYS)
        and not each.lacks_logprobs()
        and each.problems.issuperset(planned[: each.record.problems])
        # A copy of a part of a larger run could not be replayed in that run's batches.
        and (
            each.record.problems <= len(planned)
            or _can_stand_for(each)
            or job.plan.contract.is_independent_of_batches
        )
    ]
    return max(
        found, key=lambda each: (min(each.record.problems, len(planned)), _can_stand_for(each)), default=None
    )


def _can_stand_for(source: Extension) -> bool:
    """Returns whether the stored run has the plan's name and rules, and so needs no copy."""
    plan, record = source.plan, source.record
    same_rules = all(record.hashes[key] == plan.hashes[key] for key in ("generation_hash", "scoring_hash"))
    return same_rules and record.contract == plan.contract.name
