"""Completing a run. Only now can a reward model score it, or its outputs show that the prompt opened a thought."""

import logging
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from evaluator.engines.interface import RewardModel
from evaluator.runner.generation import Progress
from evaluator.runner.job import Job
from evaluator.runner.rewarding import COLUMNS, Rewarded, reward
from evaluator.scoring.calls import score_calls
from evaluator.scoring.opened_thoughts import OpenedThoughts
from evaluator.store.parts import whole_parts
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


def rewards_for(job: Job, writer: RunWriter, model: RewardModel, progress: Progress) -> Rewarded:
    rows = (row for table in writer.merged() for row in table.select(COLUMNS).to_pylist())
    return reward(model, rows, job.plan.calls, job.rules().prefill, writer.folder.log_file, progress)


def finish(job: Job, writer: RunWriter, rewarded: Rewarded | None = None) -> None:
    if is_opened := shows_opened_thought(job, writer):
        log.info("%s: the outputs show that the server's chat template opens the thought.", job.plan.title)
        writer.update(opens_thought=True)
    if rewarded:
        writer.update(scorer_engine=rewarded.engine)
    writer.finish(revision(job, is_opened, rewarded))


def shows_opened_thought(job: Job, writer: RunWriter) -> bool:
    opened = OpenedThoughts(job.rules().thought)
    if job.sampler.conditions.opens_thought is None and not writer.folder.is_complete:
        for part in whole_parts(writer.folder.parts):
            for row in part.select(["output", "finish_reason"]).to_pylist():
                opened.add(row["output"], row["finish_reason"])
    return bool(opened)


def revision(job: Job, is_opened: bool, rewarded: Rewarded | None = None) -> Callable[[pa.Table], pa.Table]:
    """Returns what scores whole problems again, in the light of these."""
    rules = job.rules().changed(opens_thought=True) if is_opened else job.rules()

    def scored_again(table: pa.Table) -> pa.Table:
        rows = table.to_pylist()
        if rewarded:
            rewarded.fill(rows)
        for _, calls in groupby(rows, itemgetter("row_id")):
            score_calls(list(calls), rules, job.plan.contract.strategy.method)
        return pa.Table.from_pylist(rows, table.schema)

    return scored_again if is_opened or rewarded else lambda table: table
