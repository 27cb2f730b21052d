"""Taking the stored run that a plan would only repeat, or its outputs."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
from pydantic import ValidationError

from evaluator.engines.interface import Engine
from evaluator.errors import InputError
from evaluator.runner.extension import Extension
from evaluator.runner.identity import Identity
from evaluator.runner.job import Job
from evaluator.runner.plan import Plan
from evaluator.runner.provenance import provenance
from evaluator.runner.stored_calls import calls_in
from evaluator.store.folder import RunFolder
from evaluator.store.index import RunIndex
from evaluator.store.writer import RunWriter

_LABELS = pa.schema([("subject", pa.string()), ("level", pa.int64())])

_OF_OUTPUTS = (
    *("device", "determinism", "environment", "tuning", "engine_settings", "replicas", "served_model"),
    *("keys_not_applied", "kept_tokens", "may_differ_from_cold_run", "stages"),
)

log = logging.getLogger(__name__)


def run_to_reuse(plan: Plan, index: RunIndex, engine: Engine | None) -> RunFolder | None:
    """Returns the plan's newest sound run. With an engine, it must be from that engine's environment."""
    runs = [
        (entry.folder, entry.record)
        for entry in reversed(index.named(plan.contract.name))
        if entry.record and not entry.is_unfinished and not Identity(plan, {}).differences(entry.record)
        if not entry.record.may_differ_from_cold_run
        # A run of the same files under no step serves too, as when Python evaluated the checkpoint.
        if entry.step == plan.checkpoint_step or None in (entry.step, plan.checkpoint_step)
    ]
    identity = Identity(plan, {"environment": engine.environment(plan.contract)} if runs and engine else {})
    for folder, record in sorted(dict(runs).items(), key=lambda run: not identity.is_named(run[1])):
        if not identity.differences(record):
            if folder.damage() is None:
                return folder
            log.warning("%s is damaged, so it is not reused.", folder.path)
    return None


def with_outputs_of(folder: RunFolder, job: Job) -> Job:
    """Returns the job with all the calls of a run that has its `outputs_key`, and with that run's generating time."""
    record, stored = folder.read_record(), calls_in(folder)
    facts = record.pick(*record.model_fields_set.intersection(_OF_OUTPUTS)) | {"source_run_id": record.run_id}
    seconds = folder.generate_seconds() / len(stored.finished)
    return job._replace(stored=replace(stored, seconds=seconds), facts=facts)


def possible_extensions(plan: Plan, index: RunIndex) -> Iterator[Extension]:
    """Yields the complete runs that were made under the plan's rules, but perhaps smaller. The newest is first."""
    wanted = plan.contract.model.revision, plan.split
    for entry in reversed(index.runs):
        record = entry.record
        if record and record.generation_hash and (record.model_revision, record.split) == wanted:
            with suppress(InputError, ValidationError):  # It is damaged, or of a later release.
                extension = Extension(plan, entry.folder)
                if entry.folder.is_complete and not extension.other_rules() and extension.row_ids:
                    yield extension


def suggest_extension(job: Job, index: RunIndex) -> None:
    """Says which stored run has the most of the job's outputs, if one has only a part."""
    found = [
        each
        for each in possible_extensions(job.plan, index)
        if each.grown and not each.refusal() and each.assignments()
        if not job.plan.contract.is_served or each.record.environment == job.sampler.conditions.environment
    ]
    if best := max(found, key=lambda each: each.output_tokens, default=None):
        log.info(
            "%s has %s of this run's output tokens already. To generate only the rest, stop this and run:\n  %s",
            *(best.folder.path.name, f"{best.output_tokens:,}"),
            best.folder.extend_command(best.assignments() or ()),
        )


def with_current_labels(folder: RunFolder, plan: Plan) -> RunFolder:
    """Returns the run, or a copy of it if the problems' subjects or levels have been corrected since."""
    if Identity(plan, {}).has_labels_of(folder):
        return folder
    log.info("%s has other subjects or levels now, so its outputs are copied to a new run.", plan.title)
    source, problems = folder.read_record(), {problem.row_id: problem for problem in plan.problems}
    record = source.rescored(source.contract, scoring_hash=source.scoring_hash, **provenance())
    contract = folder.contract_file.read_bytes().decode()
    with RunWriter.create(folder.path.parent, list(problems), contract, record) as writer:
        for rows in folder.read_batches():
            chosen = [problems[row_id] for row_id in rows["row_id"].to_pylist()]
            labels = {name: [getattr(problem, name) for problem in chosen] for name in _LABELS.names}
            writer.add_changed(rows, pa.table(labels, _LABELS))
        writer.finish()
    return writer.folder
