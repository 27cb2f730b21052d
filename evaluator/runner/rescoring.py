"""`evaluator rescore`: stored outputs under today's rules, as a new run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluator.contract.document import read_toml, rules_from, to_toml
from evaluator.contract.hashes import scoring_hash
from evaluator.files import require_writable
from evaluator.runner.provenance import provenance
from evaluator.runner.rows import score_columns
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.writer import RunWriter

# What was true of the outputs stays true of them.
_INHERITED = (
    *("model_id", "model_revision", "split", "generation_hash", "data_hash", "source_file"),
    *("device", "environment", "engine_settings", "end_token_ids", "determinism", "tuning"),
)
_COMPARED = ("correct", "error_category", "extracted_answer", "format_status")


@dataclass(frozen=True)
class Rescored:
    folder: RunFolder
    changed: list[dict[str, Any]]


def rescore(source: RunFolder, overrides: Mapping[str, object], out: Path) -> Rescored:
    require_writable(out)
    record = source.read_record()
    rules = rules_from(read_toml(source.contract_file), overrides)
    facts = {
        **{key: record[key] for key in _INHERITED if key in record},
        "contract": rules.name,
        "origin": "rescored",
        "source_run_id": record["run_id"],
        "scoring_hash": scoring_hash(rules.scoring, SCORING_VERSION),
        **provenance(),
    }
    row_ids = list(dict.fromkeys(row["row_id"] for rows in source.read_rows(["row_id"]) for row in rows))
    changed = []
    with RunWriter.create(out, row_ids, to_toml(rules), facts) as writer:
        for rows in source.read_rows():
            for row in rows:
                if row["role"] == "critique":
                    continue
                before = {key: row[key] for key in _COMPARED}
                row.update(score_columns(row["output"], row["reference"], rules.scoring))
                after = {key: row[key] for key in _COMPARED}
                if before["error_category"] != after["error_category"]:
                    changed.append(
                        {"row_id": row["row_id"], "sample": row["sample"], "before": before, "after": after}
                    )
            writer.add(rows)
        writer.update(timings=record["timings"])
        writer.finish()
    return Rescored(writer.folder, changed)
