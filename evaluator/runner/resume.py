"""Choosing the folder that a job writes to: its unfinished run, or a new one."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evaluator.contract.document import to_toml
from evaluator.contract.paths import absolute_paths
from evaluator.runner.identity import Identity
from evaluator.runner.job import Job
from evaluator.runner.provenance import provenance
from evaluator.store.folder import RunFolder
from evaluator.store.index import Entry, RunIndex
from evaluator.store.record import RunRecord
from evaluator.store.writer import RunWriter

_HISTORY = ("extended_from", "may_differ_from_cold_run")

log = logging.getLogger(__name__)


def runs_to_resume(jobs: Sequence[Job], index: RunIndex) -> list[RunFolder | None]:
    """Returns each job's unfinished run, or the one that the same command completed before it was stopped."""
    runs = [
        (entry, entry.record)
        for entry in reversed(index.runs)
        if entry.record and entry.record.origin == "generated"
    ]
    wanted = list(map(_identity, jobs))
    chosen: list[RunFolder | None] = [None for _ in jobs]

    def choose_among(candidates: Sequence[tuple[Entry, RunRecord]]) -> None:
        for place, identity in reversed(list(enumerate(wanted))):
            alike = (
                entry.folder
                for entry, record in candidates
                if identity.is_named(record)
                and not identity.differences(record)
                and not entry.folder.damage()
            )
            chosen[place] = chosen[place] or next((folder for folder in alike if folder not in chosen), None)

    # A run that still has parts/ was stopped at the latest while it cleaned up.
    unfinished = [
        (entry, record) for entry, record in runs if entry.is_unfinished or entry.folder.parts.exists()
    ]
    choose_among(unfinished)
    earlier = {
        run_id for entry, record in unfinished if entry.folder in chosen for run_id in record.after_runs
    }
    choose_among([(entry, record) for entry, record in runs if record.run_id in earlier])
    for identity, found in zip(wanted, chosen, strict=True):
        for entry, record in () if found else unfinished:
            if identity.is_named(record) and entry.folder not in chosen:
                keys = ", ".join(identity.differences(record))
                why = f"it has another {keys}" if keys else "it is damaged"
                log.warning("%s is not resumed, as %s. Starting a new run.", entry.folder.path, why)
                break
    return chosen


def _identity(job: Job) -> Identity:
    keys = {"versions": provenance()["versions"], "environment": job.sampler.conditions.environment}
    history = {key: job.facts.get(key, RunRecord.model_fields[key].default) for key in _HISTORY}
    return Identity(job.plan, keys | history)


def open_run(
    job: Job, out: Path, folder: RunFolder | None, after: Sequence[RunFolder], unseal: str | None
) -> RunWriter:
    row_ids = [problem.row_id for problem in job.plan.problems]
    after_runs = [earlier.path.name for earlier in after]
    if folder is None:
        record = _new_record(job, after_runs=after_runs, unseal_reason=unseal if job.plan.sealed else None)
        return RunWriter.create(
            out, row_ids, to_toml(job.plan.contract, out / record.run_id), record, job.plan.corrections
        )
    log.info("%s %s", "Already complete:" if folder.is_complete else "Resuming", folder.path)
    return RunWriter(folder, row_ids, folder.read_record().model_copy(update={"after_runs": after_runs}))


def _new_record(job: Job, **more: Any) -> RunRecord:
    plan, contract = job.plan, job.plan.contract
    return RunRecord.begin(
        contract.name,
        origin="generated",
        problems=len(plan.problems),
        model_id=contract.model.id,
        model_revision=contract.model.revision,
        checkpoint_step=plan.checkpoint_step,
        strategy=contract.strategy.kind,
        split=plan.split,
        split_role=plan.split_role,
        source_problems=plan.source_problems,
        eligible_problems=plan.eligible_problems,
        sealed_sets=[overlap.describe() for overlap in plan.sealed],
        dropped_rows=plan.dropped_rows,
        prefill=contract.prompt.prefill,
        examples=vars(plan.examples),
        paths=absolute_paths(contract.model_dump()),
        sweep=plan.place._asdict() if plan.place else None,
        **plan.hashes,
        **provenance(),
        **{**job.sampler.conditions._asdict(), **job.facts},
        **more,
    )
