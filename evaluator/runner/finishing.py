"""Completing a run, whose outputs may only now show that its chat template opened the thought."""

import logging
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from evaluator.runner.job import Job
from evaluator.scoring.calls import score_calls
from evaluator.scoring.opened_thoughts import OpenedThoughts
from evaluator.store.parts import whole_parts
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


def finish(job: Job, writer: RunWriter) -> None:
    if revise := rescoring_for_thoughts(job, writer):
        log.info("%s: the outputs show that the server's chat template opens the thought.", job.plan.title)
        writer.update(opens_thought=True)
    writer.finish(revise or (lambda rows: rows))


def rescoring_for_thoughts(job: Job, writer: RunWriter) -> Callable[[pa.Table], pa.Table] | None:
    """Returns what scores whole problems again, if the stored outputs show that they begin inside a thought."""
    rules = job.rules()
    opened = OpenedThoughts(rules.thought)
    if job.sampler.conditions.opens_thought is None and not writer.folder.is_complete:
        for part in whole_parts(writer.folder.parts):
            for row in part.select(["output", "finish_reason"]).to_pylist():
                opened.add(row["output"], row["finish_reason"])

    def scored_again(table: pa.Table) -> pa.Table:
        rows = table.to_pylist()
        for _, calls in groupby(rows, itemgetter("row_id")):
            score_calls(list(calls), rules.changed(opens_thought=True), writer.record.method)
        return pa.Table.from_pylist(rows, table.schema)

    return scored_again if opened else None
