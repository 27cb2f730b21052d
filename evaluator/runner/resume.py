"""Choosing the folder that a job writes to: its unfinished run, or a new one."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evaluator.contract.document import to_toml
from evaluator.contract.paths import absolute_paths
from evaluator.differences import differences
from evaluator.runner.job import Job
from evaluator.runner.provenance import provenance
from evaluator.store.folder import RunFolder, readable_runs
from evaluator.store.record import RunRecord
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


def runs_to_resume(jobs: Sequence[Job], out: Path) -> list[RunFolder | None]:
    """Returns each job's unfinished run, or the one that the same command completed before it was stopped."""
    runs = [
        (folder, record) for folder, record in reversed(readable_runs(out)) if record.origin == "generated"
    ]
    wanted = [_new_record(job) for job in jobs]
    chosen: list[RunFolder | None] = [None for _ in jobs]

    def choose_among(candidates: Sequence[tuple[RunFolder, RunRecord]]) -> None:
        for index, new in reversed(list(enumerate(wanted))):
            alike = (
                folder
                for folder, record in _namesakes(candidates, new)
                if _identity(record) == _identity(new)
            )
            chosen[index] = chosen[index] or next((folder for folder in alike if folder not in chosen), None)

    # A run that still has parts/ was stopped at the latest while it cleaned up.
    unfinished = [
        (folder, record) for folder, record in runs if not folder.is_complete or folder.parts.exists()
    ]
    choose_among(unfinished)
    earlier = {run_id for folder, record in unfinished if folder in chosen for run_id in record.after_runs}
    choose_among([(folder, record) for folder, record in runs if record.run_id in earlier])
    for new, found in zip(wanted, chosen, strict=True):
        if found is None and (others := [run for run in _namesakes(unfinished, new) if run[0] not in chosen]):
            folder, record = others[0]
            differing = ", ".join(differences(_identity(record), _identity(new)))
            log.warning(
                "%s is not resumed, as it has another %s. Starting a new run.", folder.path, differing
            )
    return chosen


def _namesakes(
    runs: Sequence[tuple[RunFolder, RunRecord]], new: RunRecord
) -> list[tuple[RunFolder, RunRecord]]:
    keys = ("contract", "checkpoint_step")
    return [(folder, record) for folder, record in runs if record.pick(*keys) == new.pick(*keys)]


def open_run(
    job: Job, out: Path, folder: RunFolder | None, after: Sequence[RunFolder], unseal: str | None
) -> RunWriter:
    row_ids = [problem.row_id for problem in job.plan.problems]
    after_runs = [earlier.path.name for earlier in after]
    if folder is None:
        record = _new_record(job, after_runs=after_runs, unseal_reason=unseal if job.plan.sealed else None)
        return RunWriter.create(out, row_ids, to_toml(job.plan.contract, out / record.run_id), record)
    log.info("%s %s", "Already complete:" if folder.is_complete else "Resuming", folder.path)
    return RunWriter(folder, row_ids, folder.read_record().model_copy(update={"after_runs": after_runs}))


def _identity(record: RunRecord) -> dict[str, Any]:
    return record.hashes | record.pick("versions", "environment")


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
        sealed_sets=[overlap.describe() for overlap in plan.sealed],
        dropped_rows=plan.dropped_rows,
        method_version=plan.method_version,
        prefill=contract.prompt.prefill,
        examples=vars(plan.examples),
        paths=absolute_paths(contract.model_dump()),
        sweep=plan.place._asdict() if plan.place else None,
        **plan.hashes,
        **provenance(),
        **job.sampler.conditions._asdict(),
        **more,
    )
