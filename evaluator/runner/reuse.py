"""Taking the complete run that a plan would only repeat."""

import logging

import pyarrow as pa

from evaluator.engines.interface import Engine
from evaluator.runner.identity import Identity
from evaluator.runner.plan import Plan
from evaluator.runner.provenance import provenance
from evaluator.store.folder import RunFolder
from evaluator.store.index import RunIndex
from evaluator.store.writer import RunWriter

_LABELS = pa.schema([("subject", pa.string()), ("level", pa.int64())])

log = logging.getLogger(__name__)


def run_to_reuse(plan: Plan, index: RunIndex, engine: Engine | None) -> RunFolder | None:
    """Returns the plan's newest sound run. With an engine, it must be from that engine's environment."""
    runs = [
        (entry.folder, entry.record)
        for entry in reversed(index.named(plan.contract.name))
        if entry.record and not entry.is_unfinished and not Identity(plan, {}).differences(entry.record)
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
