"""`evaluator rescore`: stored outputs under today's rules, as a new run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluator.contract.document import read_toml, scoring_contract_from, to_toml
from evaluator.contract.hashes import scoring_hash
from evaluator.files import require_writable
from evaluator.runner.provenance import provenance
from evaluator.scoring.calls import score_calls
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord
from evaluator.store.writer import RunWriter

_COMPARED = ("correct", "error_category", "extracted_answer", "format_status", "selected")
_ROWS_A_PART = 512


@dataclass(frozen=True)
class Rescored:
    folder: RunFolder
    changed: list[dict[str, Any]]


def rescore(source: RunFolder, overrides: Mapping[str, object], out: Path) -> Rescored:
    require_writable(out)
    record = source.read_record()
    contract = scoring_contract_from(read_toml(source.contract_file), overrides)
    rules = ScoringRules.from_table(contract.scoring.model_dump())
    new = RunRecord.begin(
        contract.name,
        problems=record.problems,
        **record.output_facts(),
        origin="rescored",
        source_run_id=record.run_id,
        original_run_id=record.first_run_id,
        scoring_hash=scoring_hash(contract.scoring, SCORING_VERSION),
        **provenance(),
    )
    row_ids = list(dict.fromkeys(row["row_id"] for rows in source.read_rows(["row_id"]) for row in rows))
    changed = []
    with RunWriter.create(out, row_ids, to_toml(contract), new) as writer:
        part: list[dict[str, Any]] = []
        for rows in source.read_problems():
            if len(part) >= _ROWS_A_PART:
                writer.add(part)
                part = []
            changed += _rescore_problem(rows, rules, record.strategy)
            part += rows
        writer.add(part)
        writer.update(timings=record.timings)
        writer.finish()
    return Rescored(writer.folder, changed)


def _rescore_problem(rows: list[dict[str, Any]], rules: ScoringRules, kind: str) -> list[dict[str, Any]]:
    """Changes the rows, and returns those whose category or selection is new."""
    scored = [row for row in rows if row["role"] != "critique"]
    earlier = [{key: row[key] for key in _COMPARED} for row in scored]
    score_calls(rows, rules, kind)
    return [
        {key: row[key] for key in ("row_id", "sample", "call_index")}
        | {"before": before, "after": {key: row[key] for key in _COMPARED}}
        for row, before in zip(scored, earlier, strict=True)
        if any(row[key] != before[key] for key in ("error_category", "selected"))
    ]
