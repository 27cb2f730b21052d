"""`evaluator score`: outputs made elsewhere, as an ordinary run."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from evaluator.contract.benchmark_rules import with_benchmark_rules
from evaluator.contract.document import scoring_contract_from, to_toml
from evaluator.contract.hashes import scoring_hash
from evaluator.contract.keys import validate
from evaluator.contract.schema import FORMAT_VERSION, Data, FileLayout, ScoringContract
from evaluator.data.leakage.held_out import known_manifests, overlaps
from evaluator.data.problems.loading import load_problems
from evaluator.data.problems.problem import data_hash, select
from evaluator.errors import InputError, listed
from evaluator.importers.groups import SeveralGroups
from evaluator.importers.joining import ProblemIndex
from evaluator.importers.output_file import OutputFile, Survey
from evaluator.importers.output_row import Output
from evaluator.runner.provenance import provenance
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


class _Import(NamedTuple):
    """What all the runs of one file share."""

    contract: ScoringContract
    rules: ScoringRules
    known: ProblemIndex | None  # the problems that outputs are joined to
    facts: dict[str, Any]  # for each run's record


def import_outputs(
    path: Path, named: dict[str, str], problem_file: Path | None, overrides: Mapping[str, object], out: Path
) -> list[RunFolder]:
    """Scores a file of outputs, as a new run for each model and training step in it.

    `named` has the fields that the user gave for the reference and the output.
    """
    require_writable(out)
    job, layout = _prepare(path, problem_file, overrides)
    file = OutputFile(path, named, job.known, layout)
    with TemporaryDirectory() as folder:
        try:
            parts = [(file, *_survey(file, job.rules))]
        except SeveralGroups:
            parts = [(part, *_survey(part, job.rules)) for part in file.parts(Path(folder))]
            log.info("%s holds %d models or steps, and each becomes a run.", path, len(parts))
        read = ", ".join(f"the {part} from {name!r}" for part, name in parts[0][1].fields_read.items())
        log.info("Read %s.", read + (f", and the references from {job.known.path}" if job.known else ""))
        job.facts["source_file"] = {"path": str(path.resolve()), "sha256": file_sha256(path)}
        has_models = len({survey.group.model for _, survey, _ in parts}) > 1
        runs = []
        for part, survey, rules in parts:
            own = job._replace(rules=rules)
            if has_models:
                name = _as_name(f"{job.contract.name}.{survey.group.model or 'unknown'}")
                own = own._replace(
                    contract=job.contract.model_copy(update={"name": name}),
                    facts=job.facts | {"model_id": survey.group.model},
                )
            runs.append(_write(part, survey, own, out))
    return runs


def _prepare(
    path: Path, problem_file: Path | None, overrides: Mapping[str, object]
) -> tuple[_Import, FileLayout]:
    if keys := [key for key in overrides if key.startswith("strategy.")]:
        raise InputError(
            f"--set {keys[0]}: score the file without it, and then pass it to `evaluator rescore`."
        )
    rest = dict(overrides)
    facts: dict[str, Any] = {
        key.replace(".", "_"): str(rest.pop(key)) for key in ("model.id", "model.revision") if key in rest
    }
    prefill, benchmark = (str(rest.pop(key, "")) or None for key in ("prompt.prefill", "data.benchmark"))
    if benchmark and problem_file:
        raise InputError("data.benchmark and --problems both give the problems. Leave one out.")
    readable = (
        FileLayout.model_fields
        if problem_file
        else ["bad_rows", "choice_answer", "answer_list", "rows_field"]
    )
    layout = validate(
        FileLayout, {key: rest.pop(f"data.{key}") for key in readable if f"data.{key}" in rest}, "--set"
    )
    name = _as_name(Path(path.name.removesuffix(".gz")).stem)
    contract = scoring_contract_from({"format_version": FORMAT_VERSION, "name": name}, rest)
    contract = contract.model_copy(update={"scoring": with_benchmark_rules(contract.scoring, benchmark)})
    facts |= {"prefill": prefill, "split": benchmark or (problem_file or path).name}
    index = None
    if problem_file:  # The keys of [data] are then about this file.
        index, layout = (
            ProblemIndex.of_file(problem_file, layout),
            layout.model_copy(update={"rows_field": None}),
        )
    elif benchmark:
        loaded = load_problems(Data(benchmark=benchmark), Path())
        index = ProblemIndex(benchmark, loaded.problems, {})
        facts |= {"split_role": loaded.role, "source_problems": loaded.source_problems}
    rules = ScoringRules.from_table(contract.scoring.model_dump(), prefill=prefill)
    return _Import(contract, rules, index, facts), layout


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text, flags=re.ASCII).lstrip(".+-")[:100] or "scored"


def _survey(file: OutputFile, rules: ScoringRules) -> tuple[Survey, ScoringRules]:
    """Returns also the rules, with what the file shows of a thought that the prompt opened."""
    opened, by_prompt = OpenedThoughts(rules.thought), Counter[bool]()

    def look_for_thought(output: Output) -> None:
        opened.add(_whole(output, rules.thought), output.finish_reason)
        by_prompt[rules.thought.after(output.prompt).is_opened] += 1

    survey = file.survey(look_for_thought)
    if not by_prompt[False] or (opened and not by_prompt[True]):
        shown_by = "outputs" if by_prompt[False] else "prompts"
        log.info("The %s show that each output begins inside a thought.", shown_by)
        return survey, rules.changed(opens_thought=True)
    return survey, rules


def _write(file: OutputFile, survey: Survey, job: _Import, out: Path) -> RunFolder:
    contract, rules, problems = job.contract, job.rules, survey.problems
    planned = job.known.problems if job.known else problems
    if missing := [row_id for row_id in planned if row_id not in problems]:
        log.warning(
            "%d of the %d problems have no output, so the run is partial: %s.",
            len(missing),
            len(planned),
            listed(missing),
        )
    sealed = overlaps(problems.values(), known_manifests([file.path.parent]))
    record = RunRecord.begin(
        contract.name,
        problems=len(planned),
        sealed_sets=[overlap.describe() for overlap in sealed],
        unseal_reason=f"evaluator score {file.path.name}" if sealed else None,
        origin="imported",
        **job.facts,
        opens_thought=rules.opens_thought or None,
        checkpoint_step=survey.group.step,
        dropped_rows=[row.describe() for row in survey.dropped],
        data_hash=data_hash(select(list(problems.values()))),
        scoring_hash=scoring_hash(contract.scoring, SCORING_VERSION),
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
                # Only some rows' prompts open it, so the row must show that.
                text = own.pairs[0].opening + text
            characters += len(text)
            row = problems[row_id].columns() | output._asdict()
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
