"""Completing a run, whose outputs may only now show that its chat template opened the thought."""

import logging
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
    rules = job.rules()
    opened = OpenedThoughts(rules.thought)
    if job.sampler.conditions.opens_thought is None and not writer.folder.is_complete:
        for part in whole_parts(writer.folder.parts):
            for row in part.select(["output", "finish_reason"]).to_pylist():
                opened.add(row["output"], row["finish_reason"])
    if not opened:
        writer.finish()
        return
    log.info("%s: the outputs show that the server's chat template opens the thought.", job.plan.title)
    writer.update(opens_thought=True)

    def scored_again(table: pa.Table) -> pa.Table:
        rows = table.to_pylist()
        for _, calls in groupby(rows, itemgetter("row_id")):
            score_calls(list(calls), rules.changed(opens_thought=True), writer.record.method)
        return pa.Table.from_pylist(rows, table.schema)

    writer.finish(scored_again)
