"""`evaluator score`: outputs made elsewhere, as an ordinary run."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluator.contract.document import scoring_contract_from, to_toml
from evaluator.contract.hashes import scoring_hash
from evaluator.contract.schema import FORMAT_VERSION
from evaluator.data.leakage.held_out import known_manifests, overlaps
from evaluator.data.output_file import OutputFile
from evaluator.data.problems import Problem, data_hash, select
from evaluator.errors import InputError
from evaluator.files import require_writable
from evaluator.hashing import file_sha256
from evaluator.runner.provenance import provenance
from evaluator.runner.rows import problem_columns
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import score
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.ledger import LEDGER, log_opening
from evaluator.store.record import RunRecord
from evaluator.store.writer import RunWriter

_ROWS_A_PART = 2000
_CHARACTERS_A_PART = 8 << 20

log = logging.getLogger(__name__)


def import_outputs(file: OutputFile, overrides: Mapping[str, object], out: Path) -> RunFolder:
    require_writable(out)
    if keys := [key for key in overrides if key.startswith("strategy.")]:
        raise InputError(
            f"--set {keys[0]}: score the file without it, and then pass it to `evaluator rescore`."
        )
    name = re.sub(r"[^\w.+-]+", "_", Path(file.path.name.removesuffix(".gz")).stem, flags=re.ASCII)
    contract = scoring_contract_from(
        {"format_version": FORMAT_VERSION, "name": name.lstrip(".+-")[:100] or "scored"}, overrides
    )
    rules = ScoringRules.from_table(contract.scoring.model_dump())
    problems, first_samples = _survey(file)
    sealed = overlaps(problems.values(), known_manifests([file.path.parent]))
    record = RunRecord.begin(
        contract.name,
        problems=len(problems),
        sealed_sets=[overlap.describe() for overlap in sealed],
        unseal_reason=f"evaluator score {file.path.name}" if sealed else None,
        origin="imported",
        split=file.path.name,
        data_hash=data_hash(select(list(problems.values()))),
        scoring_hash=scoring_hash(contract.scoring, SCORING_VERSION),
        source_file={"path": str(file.path.resolve()), "sha256": file_sha256(file.path)},
        **provenance(),
    )
    with RunWriter.create(out, list(problems), to_toml(contract), record) as writer:
        rows: list[dict[str, Any]] = []
        characters = 0
        for _, output in file:
            if len(rows) >= _ROWS_A_PART or characters >= _CHARACTERS_A_PART:
                writer.add(rows)
                rows, characters = [], 0
            row_id = output.problem.row_id
            characters += len(output.text)
            rows.append(
                problem_columns(problems[row_id])
                | vars(score(output.text, problems[row_id].reference, rules))
                | {
                    "call_index": 0,
                    "role": "answer",
                    "output": output.text,
                    "sample": output.sample,
                    "selected": output.sample == first_samples[row_id],
                    "finish_reason": output.finish_reason,
                    "input_tokens": output.input_tokens,
                    "output_tokens": output.output_tokens,
                }
            )
        writer.add(rows)
        for overlap in sealed:
            log.warning(
                "%s has %d problems of the sealed split %s. This is logged as an opening in %s.",
                *(file.path, len(overlap.row_ids), overlap.manifest.name, out / LEDGER),
            )
        log_opening(out, writer.record)
        writer.finish()
    return writer.folder


def _survey(file: OutputFile) -> tuple[dict[str, Problem], dict[str, int]]:
    """Reads the file a first time, so that a bad row is refused before anything is written."""
    problems: dict[str, Problem] = {}
    first_samples: dict[str, int] = {}
    places: dict[tuple[str, int], str] = {}
    for row, output in file:
        problem = output.problem
        row_id = problem.row_id
        if earlier := places.get((row_id, output.sample)):
            raise row.error(
                f"the id {row_id!r} is also that of {earlier}. "
                "Give each problem its own, and number its outputs in a field named sample."
            )
        if problems.setdefault(row_id, problem) != problem:
            raise row.error(
                f"the id {row_id!r} had another problem or reference before. Give each its own id."
            )
        places[row_id, output.sample] = row.place
        first_samples[row_id] = min(output.sample, first_samples.get(row_id, output.sample))
    return problems, first_samples
