"""Opening the run that a job should write to: its unfinished one, or a new one."""

import logging
from pathlib import Path
from typing import Any

from evaluator.contract.document import to_toml
from evaluator.runner.job import Job
from evaluator.runner.provenance import provenance
from evaluator.store.folder import readable_runs
from evaluator.store.writer import RunWriter

_IDENTITY = ("generation_hash", "data_hash", "scoring_hash", "environment")

log = logging.getLogger(__name__)


def open_run(job: Job, out: Path) -> RunWriter:
    facts = _facts(job)
    row_ids = [problem.row_id for problem in job.plan.problems]
    passed_over = None
    for folder, record in reversed(readable_runs(out)):
        if folder.is_complete or (record["contract"], record["origin"]) != (facts["contract"], "generated"):
            continue
        if differing := [key for key in _IDENTITY if record.get(key) != facts[key]]:
            passed_over = (
                passed_over or f"{folder.path} is unfinished, but has another {' and '.join(differing)}."
            )
            continue
        writer = RunWriter(folder, row_ids, record)
        log.info("Resuming %s", folder.path)
        return writer
    if passed_over:
        log.warning("%s Starting a new run.", passed_over)
    return RunWriter.create(out, row_ids, to_toml(job.plan.contract), facts)


def _facts(job: Job) -> dict[str, Any]:
    contract = job.plan.contract
    return {
        "contract": contract.name,
        "origin": "generated",
        "model_id": contract.model.id,
        "model_revision": contract.model.revision,
        "split": job.plan.split,
        **job.plan.hashes,
        **provenance(),
        "device": job.settings.device,
        "environment": job.environment,
        "end_token_ids": job.prompts.end_token_ids,
    }
