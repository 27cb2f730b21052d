"""`evaluator score`: outputs made elsewhere, as an ordinary run."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from evaluator.contract.benchmark_rules import with_benchmark_rules
from evaluator.contract.document import scoring_contract_from
from evaluator.contract.hashes import scoring_hash
from evaluator.contract.keys import validate
from evaluator.contract.schema import FORMAT_VERSION, Data, FileLayout, ScoringContract
from evaluator.data.formats.compression import kind_of
from evaluator.data.formats.reading import RowFile
from evaluator.data.leakage.held_out import known_manifests, overlaps
from evaluator.data.problems.loading import load_problems
from evaluator.data.problems.problem import data_hash, select
from evaluator.data.rows.output_row import Output
from evaluator.errors import InputError, listed
from evaluator.importers.checks import FileVerdicts, rejection
from evaluator.importers.joining import ProblemIndex
from evaluator.importers.output_file import OutputFile, Survey
from evaluator.importers.run_names import as_name, run_names
from evaluator.runner.corrections import corrections_for
from evaluator.runner.provenance import create_run
from evaluator.scoring.calls import score_call
from evaluator.scoring.opened_thoughts import shows_opened_thought
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import score_row
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.index import RunIndex
from evaluator.store.ledger import LEDGER, log_opening
from evaluator.util.files import require_writable
from evaluator.util.hashing import file_sha256

_ROWS_A_PART = 2000
_CHARACTERS_A_PART = 8 << 20

log = logging.getLogger(__name__)


class _Import(NamedTuple):
    """What a run is made with, beside its rows."""

    contract: ScoringContract
    rules: ScoringRules
    known: ProblemIndex | None  # the problems that outputs are joined to
    facts: dict[str, Any]  # for each run's record
    checks_verdicts: bool


def import_outputs(
    files: Sequence[RowFile],
    flags: Mapping[str, str | None],
    problem_file: Path | None,
    overrides: Mapping[str, object],
    out: Path,
) -> list[RunFolder]:
    """Scores files of outputs, as a new run for each model and training step. If one is refused, none is kept.

    `flags` has the fields that the user gave for the reference, the output and the score.
    """
    if problem_file and flags.get("reference"):
        raise InputError(
            "--problems has the references. Name their field with --set data.answer_field=FIELD."
        )
    require_writable(out)
    named = {part: name for part, name in flags.items() if name}
    job, layout = _prepare(problem_file, overrides)
    names = run_names([file.path for file in files], job.contract.name if "name" in overrides else None)
    runs: list[RunFolder] = []
    try:
        for file, (name, step) in zip(files, names, strict=True):
            # The system's temporary folder may be in memory.
            with TemporaryFile(dir=next(filter(Path.exists, (out, *out.parents)))) as scratch:
                read = OutputFile(file, named, job.known, layout, scratch)
                for survey, own in _runs_of(file, read, job, name, step):
                    runs.append(_write(read, survey, own, out))
    except InputError:
        for run in runs:
            shutil.rmtree(run.path)
        raise
    for run in runs:
        RunIndex(out).warn_duplicate_run_name(run.read_record())
    return runs


def _runs_of(
    file: RowFile, read: OutputFile, job: _Import, name: str, step: int | None
) -> Iterator[tuple[Survey, _Import]]:
    path = file.path
    surveys = read.surveys(job.rules.thought)
    if len(surveys) > 1:
        log.info("%s holds %d models or steps, and each becomes a run.", path, len(surveys))
    said = ", ".join(f"the {part} from {field!r}" for part, field in read.fields_read.items())
    log.info("Read %s.", said + (f", and the references from {job.known.path}" if job.known else ""))
    source = {"path": str(path.resolve()), "sha256": file_sha256(path)} if file.content is None else None
    facts = {"split": path.name, "source_file": source, "encoding": file.encoding} | job.facts
    if file.is_unfinished:
        log.warning("%s has the status %r, so the run is partial.", path, file.header["status"])
        facts |= {"source_is_unfinished": True, "problems": file.planned_problems}
    has_models = len({survey.group.model for survey in surveys}) > 1
    for survey in surveys:
        model, own_step = survey.group
        own = {"checkpoint_step": step if own_step is None else own_step} | (
            {"model_id": model} if has_models else {}
        )
        contract = job.contract.model_copy(
            update={"name": as_name(f"{name}.{model or 'unknown'}") if has_models else name}
        )
        rules = _with_opened_thought(job.rules, read, survey)
        yield survey, job._replace(contract=contract, rules=rules, facts=facts | own)


def _prepare(problem_file: Path | None, overrides: Mapping[str, object]) -> tuple[_Import, FileLayout]:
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
    keys_given = {key: rest.pop(f"data.{key}") for key in FileLayout.model_fields if f"data.{key}" in rest}
    layout = validate(FileLayout, keys_given, "--set")
    contract = scoring_contract_from({"format_version": FORMAT_VERSION, "name": "scored"}, rest)
    contract = contract.model_copy(update={"scoring": with_benchmark_rules(contract.scoring, benchmark)})
    facts = facts | {"prefill": prefill}
    index = None
    if problem_file:  # The keys that name fields are then about this file, as is rows_field if it can be.
        rows_field = None if kind_of(problem_file) == ".json" else layout.rows_field
        index = ProblemIndex.of_file(
            problem_file, layout.model_copy(update={"rows_field": None}) if rows_field else layout
        )
        shared = layout.model_dump(include={"bad_rows", "choice_answer", "answer_list"})
        layout = FileLayout(**shared, rows_field=rows_field)
        facts["split"] = problem_file.name
    elif benchmark:
        loaded = load_problems(Data(benchmark=benchmark), Path())
        index = ProblemIndex(benchmark, loaded.problems, {})
        facts |= {"split": benchmark, "split_role": loaded.role, "source_problems": loaded.source_problems}
    rules = ScoringRules.from_table(contract.scoring.model_dump(), prefill=prefill)
    return _Import(contract, rules, index, facts, layout.bad_rows != "keep"), layout


def _with_opened_thought(rules: ScoringRules, file: OutputFile, survey: Survey) -> ScoringRules:
    """Returns the rules, with what the file shows of a thought that the prompt opened."""
    if not survey.prompts_open[False]:
        shown_by = "prompts"
    elif survey.prompts_open[True] or not survey.has_unopened_thought:
        return rules
    else:
        outputs = (
            (output.whole(rules.thought), output.finish_reason) for _, _, output in file.outputs(survey)
        )
        if not shows_opened_thought(rules.thought, outputs):
            return rules
        shown_by = "outputs"
    log.info("The %s show that each output begins inside a thought.", shown_by)
    return rules.changed(opens_thought=True)


def _write(file: OutputFile, survey: Survey, job: _Import, out: Path) -> RunFolder:
    """Scores the outputs of one survey, and stores them as a run."""
    rules = job.rules.changed(corrections=corrections_for(job.contract.name, RunIndex(out)))
    sealed = overlaps(survey.problems.values(), known_manifests([file.path.parent]))
    keys = job.facts | {
        "origin": "imported",
        "problems": _count_planned(survey, job),
        "sealed_sets": [overlap.describe() for overlap in sealed],
        "unseal_reason": f"evaluator score {file.path.name}" if sealed else None,
        "opens_thought": rules.opens_thought or None,
        "dropped_rows": [row.describe() for row in survey.dropped],
        "data_hash": data_hash(select(list(survey.problems.values()))),
        "scoring_hash": scoring_hash(job.contract.scoring, SCORING_VERSION, rules.corrections.sha256),
    }
    with create_run(out, job.contract, list(survey.problems), rules.corrections, keys) as writer:
        verdicts = FileVerdicts(file.path, file.verdict_field)
        rows: list[dict[str, Any]] = []
        characters = 0
        for (place, row_id, output), sample in zip(file.outputs(survey), survey.samples, strict=True):
            if len(rows) >= _ROWS_A_PART or characters >= _CHARACTERS_A_PART:
                writer.add_scattered(rows)
                rows = []
                characters = 0
            row = _row(survey, row_id, sample, output, rules)
            score_call(row, rules)
            rows.append(row)
            characters += len(row["output"])
            is_disputed = output.verdict and not row["correct"]
            verdicts.add(place, output, row["correct"], _rejection(row, rules) if is_disputed else None)
        if job.checks_verdicts:
            verdicts.require_agreement()
        verdicts.report()
        writer.add(rows)
        for overlap in sealed:
            log.warning(
                "%s has %d problems of the sealed split %s. This is logged as an opening in %s.",
                *(file.path, len(overlap.row_ids), overlap.manifest.name, out / LEDGER),
            )
        log_opening(out, writer.record)
        writer.finish()
    return writer.folder


def _count_planned(survey: Survey, job: _Import) -> int:
    """Returns how many problems a whole run would have, and warns of those that have no output."""
    planned = job.known.problems if job.known else survey.problems
    if missing := [row_id for row_id in planned if row_id not in survey.problems]:
        log.warning(
            "%d of the %d problems have no output, so the run is partial: %s.",
            len(missing),
            len(planned),
            listed(missing),
        )
    return max(len(planned), int(job.facts.get("problems", 0)))


def _row(survey: Survey, row_id: str, sample: int, output: Output, rules: ScoringRules) -> dict[str, Any]:
    """Returns an output's row, without its scoring columns."""
    text = output.whole(rules.thought)
    if not rules.opens_thought and rules.thought.is_opened_by(output.prompt):
        # Only some rows' prompts open the thought, so the row must show that.
        text = rules.thought.after(output.prompt).pairs[0].opening + text
    row = survey.problems[row_id].columns() | output._asdict()
    return row | {
        "output": text,
        "call_index": 0,
        "role": "answer",
        "sample": sample,
        "selected": sample == survey.first_samples[row_id],
        "problem_sha256": survey.prompt_hashes.get(row_id, row["problem_sha256"]),
    }


def _rejection(row: Mapping[str, Any], rules: ScoringRules) -> str | None:
    """Returns why the default rules reject a row, or None if they accept it."""
    scored = score_row(row, ScoringRules(opens_thought=rules.opens_thought, prefill=rules.prefill))
    return None if scored.correct else rejection(scored.extracted_answer, row["reference"])
