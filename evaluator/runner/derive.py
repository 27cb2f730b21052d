"""The third step: a new run from stored outputs, with other verdicts, selections or labels."""

import logging
from collections.abc import Callable
from pathlib import Path

import polars as pl
import pyarrow as pa

from evaluator.data.review_file import stored_corrections
from evaluator.runner.plan import Plan
from evaluator.runner.provenance import provenance
from evaluator.scoring.judging.corrections import Corrections
from evaluator.scoring.rules import ScoringRules
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord
from evaluator.store.verdicts import new_verdicts
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


def derive(
    source: RunFolder,
    changes: pa.Table,
    record: RunRecord,
    contract_for: Callable[[Path], str],
    corrections: Corrections,
    out: Path,
) -> RunFolder:
    """Copies a run with some columns changed. `changes` has them, and row_id, for each of its rows in order."""
    row_ids = changes["row_id"].unique().to_pylist()
    start = 0
    with RunWriter.create(out, row_ids, contract_for(out / record.run_id), record, corrections) as writer:
        for rows in source.read_batches():
            writer.add_changed(rows, changes.slice(start, len(rows)))
            start += len(rows)
        writer.finish()
    return writer.folder


def with_current_labels(folder: RunFolder, plan: Plan) -> RunFolder:
    """Returns the run, or a copy of it if the problems' subjects or levels, which are in no hash, have changed."""
    with folder.reading():
        stored = folder.scan().select("row_id", "subject", "level").collect()
    labels = [(problem.row_id, problem.subject, problem.level) for problem in plan.problems]
    planned = pl.DataFrame(labels, stored.schema, orient="row")
    current = stored.update(planned, on="row_id", include_nulls=True, maintain_order="left")
    if current.equals(stored):
        return folder
    log.info("%s has other subjects or levels now, so its outputs are copied to a new run.", plan.title)
    old = folder.read_record()
    contract = folder.contract_file.read_bytes().decode()
    record = old.rescored(old.contract, scoring_hash=old.scoring_hash, **provenance())
    corrections = stored_corrections(folder.path, old.verdicts)
    return derive(folder, current.to_arrow(), record, lambda _: contract, corrections, folder.path.parent)


def with_current_corrections(folder: RunFolder, plan: Plan) -> RunFolder:
    """Returns the run, or a copy of it that is scored with the plan's corrected verdicts, if it has others."""
    old = folder.read_record()
    if old.verdicts_sha256 == plan.corrections.sha256:
        return folder
    log.info("%s has other corrected verdicts now, so its outputs are scored as a new run.", plan.title)
    rules = ScoringRules.from_table(plan.contract.scoring.model_dump(), old.opens_thought, old.prefill)
    verdicts = new_verdicts(folder, rules.changed(corrections=plan.corrections), old.method)
    record = old.rescored(old.contract, scoring_hash=plan.hashes["scoring_hash"], **provenance())
    contract = folder.contract_file.read_bytes().decode()
    return derive(folder, verdicts, record, lambda _: contract, plan.corrections, folder.path.parent)
