"""`evaluator score`: outputs made elsewhere, as an ordinary run."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluator.contract.document import scoring_contract_from, to_toml
from evaluator.contract.hashes import scoring_hash
from evaluator.contract.keys import validate
from evaluator.contract.schema import FORMAT_VERSION, FileLayout
from evaluator.data.leakage.held_out import known_manifests, overlaps
from evaluator.data.problems.problem import data_hash, select
from evaluator.errors import InputError
from evaluator.importers.output_file import OutputFile
from evaluator.importers.output_row import Output
from evaluator.runner.provenance import provenance
from evaluator.runner.rows import problem_columns
from evaluator.scoring.calls import thinking_tokens
from evaluator.scoring.opened_thoughts import OpenedThoughts
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import score_row
from evaluator.scoring.thinking import Thinking
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.index import RunIndex
from evaluator.store.ledger import LEDGER, log_opening
from evaluator.store.record import RunRecord
from evaluator.store.writer import RunWriter
from evaluator.util.files import require_writable
from evaluator.util.hashing import file_sha256

_ROWS_A_PART = 2000
_CHARACTERS_A_PART = 8 << 20

log = logging.getLogger(__name__)


def import_outputs(
    path: Path, named: dict[str, str], problem_file: Path | None, overrides: Mapping[str, object], out: Path
) -> RunFolder:
    """Scores a file of outputs as a new run.

    `named` has the fields that the user gave for the reference and the output.
    """
    require_writable(out)
    if keys := [key for key in overrides if key.startswith("strategy.")]:
        raise InputError(
            f"--set {keys[0]}: score the file without it, and then pass it to `evaluator rescore`."
        )
    rest = dict(overrides)
    labels = {
        key.replace(".", "_"): str(rest.pop(key)) for key in ("model.id", "model.revision") if key in rest
    }
    prefill = str(rest.pop("prompt.prefill", "")) or None
    readable = FileLayout.model_fields if problem_file else ["bad_rows", "choice_answer"]
    layout = validate(
        FileLayout, {key: rest.pop(f"data.{key}") for key in readable if f"data.{key}" in rest}, "--set"
    )
    name = re.sub(r"[^\w.+-]+", "_", Path(path.name.removesuffix(".gz")).stem, flags=re.ASCII)
    contract = scoring_contract_from(
        {"format_version": FORMAT_VERSION, "name": name.lstrip(".+-")[:100] or "scored"}, rest
    )
    rules = ScoringRules.from_table(contract.scoring.model_dump(), prefill=prefill)
    file = OutputFile(path, named, problem_file, layout)
    opened, by_prompt = OpenedThoughts(rules.thought), Counter[bool]()

    def look_for_thought(output: Output) -> None:
        opened.add(_whole(output, rules.thought), output.finish_reason)
        by_prompt[rules.thought.after(output.prompt).is_opened] += 1

    survey = file.survey(look_for_thought)
    if not by_prompt[False] or (opened and not by_prompt[True]):
        log.info(
            "The %s that each output begins inside a thought.",
            "outputs show" if by_prompt[False] else "prompts show",
        )
        rules = rules.changed(opens_thought=True)
    problems = survey.problems
    sealed = overlaps(problems.values(), known_manifests([file.path.parent]))
    record = RunRecord.begin(
        contract.name,
        problems=len(problems),
        sealed_sets=[overlap.describe() for overlap in sealed],
        unseal_reason=f"evaluator score {file.path.name}" if sealed else None,
        origin="imported",
        **labels,
        prefill=prefill,
        opens_thought=rules.opens_thought or None,
        checkpoint_step=survey.step,
        dropped_rows=[row.describe() for row in survey.dropped],
        split=(problem_file or path).name,
        data_hash=data_hash(select(list(problems.values()))),
        scoring_hash=scoring_hash(contract.scoring, SCORING_VERSION),
        source_file={"path": str(file.path.resolve()), "sha256": file_sha256(file.path)},
        **provenance(),
    )
    with RunWriter.create(out, list(problems), to_toml(contract, out / record.run_id), record) as writer:
        rows: list[dict[str, Any]] = []
        characters = 0
        for (row_id, output), sample in zip(file.outputs(), survey.samples, strict=True):
            if len(rows) >= _ROWS_A_PART or characters >= _CHARACTERS_A_PART:
                writer.add_scattered(rows)
                rows, characters = [], 0
            text = _whole(output, rules.thought)
            if not rules.opens_thought and (own := rules.thought.after(output.prompt)).is_opened:
                text = (
                    own.pairs[0].opening + text
                )  # Only some rows' prompts open it, so the row must show that.
            characters += len(text)
            row = problem_columns(problems[row_id]) | output._asdict()
            row |= {"output": text, "call_index": 0, "role": "answer", "sample": sample}
            row |= vars(score_row(row, rules))
            row |= {
                "selected": sample == survey.first_samples[row_id],
                "thinking_tokens": thinking_tokens(row, rules),
            }
            row["problem_sha256"] = survey.prompt_hashes.get(row_id, row["problem_sha256"])
            rows.append(row)
        writer.add(rows)
        for overlap in sealed:
            log.warning(
                "%s has %d problems of the sealed split %s. This is logged as an opening in %s.",
                *(file.path, len(overlap.row_ids), overlap.manifest.name, out / LEDGER),
            )
        log_opening(out, writer.record)
        writer.finish()
    RunIndex(out).warn_duplicate_run_name(record)
    return writer.folder


def _whole(output: Output, thinking: Thinking) -> str:
    return thinking.joined(output.thought, output.text, output.finish_reason)
