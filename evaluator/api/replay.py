"""`evaluator replay`: generating a run again, to see whether it repeats."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce
from itertools import zip_longest
from pathlib import Path
from typing import Any

from evaluator.analysis.checks import DifferingOutput, Replay
from evaluator.contract.document import resolve
from evaluator.data.problems.examples import Examples, draw_examples
from evaluator.data.problems.problem import Problem
from evaluator.engines.interface import Completion, Engine, Integers
from evaluator.errors import InputError
from evaluator.runner.extension import GROWING_KEYS
from evaluator.runner.generation import Progress, every_attempt
from evaluator.runner.job import Job, prepare_jobs
from evaluator.runner.plan import Plan, stored_cell
from evaluator.runner.stored_calls import calls_of
from evaluator.runner.strategies.calls import Attempt
from evaluator.runner.strategies.scorers import load_scorer
from evaluator.scoring.score import score
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord, Stage
from evaluator.util.differences import differences
from evaluator.util.files import temporary_log
from evaluator.version import __version__

_EXCERPT = 30
_CHANGE_ONLY_ROUNDING = ("model.dtype", "generation.engine", "generation.batch_size", "generation.batching")

log = logging.getLogger(__name__)


def replay(
    folder: RunFolder,
    overrides: Mapping[str, object],
    batches: int | None,
    engine: Engine,
    progress: Progress,
    *,
    trust_scorer: bool = False,
) -> Replay:
    """Generates a run again, and lists the outputs that differ.

    The problems come from the run's own rows, so their source is not needed. Nothing is stored.
    """
    record = folder.read_record()
    plan = _plan(folder, record, overrides)
    stored_batch_size = folder.read_contract()["generation"]["batch_size"]
    count = len(plan.problems) if batches is None else min(len(plan.problems), batches * stored_batch_size)
    strategy = plan.contract.strategy
    scorer = load_scorer(strategy, is_trusted=trust_scorer) if strategy.method.refines else None
    job = replace(prepare_jobs([plan], engine)[0], scorer=scorer)
    conditions = job.sampler.conditions
    is_same = plan.hashes["generation_hash"] == record.generation_hash
    job = _as_tuned(job, record) if is_same else job
    log.info("%s: %s on %s", plan.contract.name, plan.contract.generation.engine, conditions.device)
    with temporary_log("replay") as log_file:
        if record.stages and not any(f"generation.{key}" in overrides for key in GROWING_KEYS):
            stages = prepare_jobs([_stage_plan(plan, stage, overrides) for stage in record.stages], engine)
            stages = [replace(stage, scorer=scorer) for stage in stages]
            stages = list(map(_as_tuned, stages, record.stages)) if is_same else stages
            # Each stage's batches depend on all of the stage before, so --batches cannot shorten them.
            job = reduce(partial(_generate_stage, progress=progress, log_file=log_file), [*stages, job])
        effective = job.sampler.start(log_file)
        rows = list(_differing_rows(folder, job, count, progress))
    changed: dict[str, list[Any]] = {}
    for environment in (*(stage.environment for stage in record.stages), record.environment):
        changed |= differences(environment, conditions.environment)
    changed |= {f"engine_settings.{key}": values for key, values in record.engine_changes(effective).items()}
    return Replay(
        run=folder.path,
        determinism=str(record.determinism),
        overrides=dict(overrides),
        problems=len(plan.problems),
        replayed=count,
        differing=len(rows),
        flipped=sum(row.has_flipped for row in rows),
        environment_differences=changed,
        rows=rows,
    )


def _as_tuned(job: Job, made: RunRecord | Stage) -> Job:
    """Returns the job with a stored run's tuning, if that fits this version and device."""
    # Another version of evaluator may tune in other ways, so only its own tuning is applied.
    now = job.sampler.conditions.environment
    is_own = made.environment.get("versions", {}).get("evaluator") == __version__
    is_alike = all(now.get(key) == made.environment.get(key) for key in ("device", "tensor_parallel_size"))
    return job.tuned(made.tuning) if is_own and is_alike else job


def _stage_plan(plan: Plan, stage: Stage, overrides: Mapping[str, object]) -> Plan:
    keys = {key: value for key, value in stage.generation.items() if f"generation.{key}" not in overrides}
    contract = plan.contract.model_copy(
        update={"generation": plan.contract.generation.model_copy(update=keys)}
    )
    problems = {problem.row_id: problem for problem in plan.problems}
    return replace(
        plan, contract=contract, problems=[problems[each] for each in stage.row_ids if each in problems]
    )


def _generate_stage(stage: Job, job: Job, progress: Progress, log_file: Path) -> Job:
    """Generates a stage of an extended run, and returns the next one with its calls."""
    problems = stage.plan.problems
    attempts = dict[str, Attempt]()
    stage.sampler.start(log_file)
    with closing(every_attempt(stage, len(problems), progress)) as results:
        for new in results:
            attempts |= {problems[position].row_id: attempt for position, attempt in new.items()}
    before, after = (each.plan.contract.generation.max_new_tokens for each in (stage, job))
    return replace(job, stored=calls_of(attempts, continues=after > before))


def _plan(folder: RunFolder, record: RunRecord, overrides: Mapping[str, object]) -> Plan:
    if record.generation_hash is None:
        raise InputError(
            f"{folder.path} was generated elsewhere, so it cannot be replayed. Give a run made by `run`."
        )
    if other := [key for key in overrides if not key.startswith(("model.", "prompt.", "generation."))]:
        raise InputError(f"--set {other[0]}: a replay can change only model, prompt and generation keys.")
    if record.sealed_sets and (chosen := [key for key in overrides if key not in _CHANGE_ONLY_ROUNDING]):
        raise InputError(
            f"--set {chosen[0]} would be a new trial on sealed problems. Use `run --unseal` for that."
        )
    problems = [
        Problem(rows[0]["row_id"], rows[0]["problem"], rows[0]["reference"])
        for rows in folder.read_problems(["problem", "reference"])
    ]
    contract = resolve(stored_cell(folder), folder.contract_file, overrides, pins_scorer=False)
    examples = Examples(**record.examples)
    if any(key.startswith(("prompt.shot", "generation.seed")) for key in overrides):
        examples = draw_examples(contract.prompt, contract.generation.seed, problems)
    return Plan(folder.contract_file, contract, problems, str(record.split), examples)


def _differing_rows(folder: RunFolder, job: Job, count: int, progress: Progress) -> Iterator[DifferingOutput]:
    columns = [
        "sample",
        "call_index",
        "role",
        "prompt_sha256",
        "output",
        "finish_reason",
        "output_token_ids",
        "output_token_ends",
    ]
    stored = folder.read_problems(columns)
    early: dict[int, list[Completion]] = {}  # finished before an earlier problem
    next_position = 0
    with closing(every_attempt(job, count, progress)) as results:
        for attempts in results:
            early |= {at: [call.completion for call in attempt.calls] for at, attempt in attempts.items()}
            while next_position in early:
                # Another number of samples, or another draft, can make more calls or fewer.
                for row, completion in zip(next(stored), early.pop(next_position), strict=False):
                    if (_listed(row["output_token_ids"]), row["output"]) != (
                        _listed(completion.token_ids),
                        completion.text,
                    ):
                        yield _describe(job, next_position, row, completion)
                next_position += 1
            if next_position == count:  # The rest of a window is not needed.
                break


def _listed(token_ids: Integers | None) -> list[int]:
    return [] if token_ids is None else token_ids.tolist()


def _is_correct(job: Job, position: int, output: str, finish_reason: str | None) -> bool:
    """Scores an output under today's rules, so that a newer verifier is not taken for a changed output."""
    problem = job.plan.problems[position]
    return score(output, problem.reference, job.rules(), problem.text, finish_reason).correct


def _describe(job: Job, position: int, row: Mapping[str, Any], completion: Completion) -> DifferingOutput:
    pairs = zip_longest(_listed(row["output_token_ids"]), _listed(completion.token_ids))
    index = next((index for index, (old, new) in enumerate(pairs) if old != new), 0)
    is_scored = row["role"] != "critique"
    start = int(row["output_token_ends"][index - 1]) if index else 0
    return DifferingOutput(
        row_id=row["row_id"],
        sample=row["sample"],
        call_index=row["call_index"],
        first_differing_token=index,
        was=row["output"][start : start + _EXCERPT],
        is_=completion.text[start : start + _EXCERPT],
        was_correct=is_scored and _is_correct(job, position, row["output"], row["finish_reason"]),
        is_correct=is_scored and _is_correct(job, position, completion.text, completion.finish_reason),
        same_prompt=row["prompt_sha256"] == completion.prompt_sha256,
    )
