"""Problems and right outputs, as files to train on."""

import logging
from collections.abc import Mapping
from pathlib import Path

from evaluator.contract.keys import validate
from evaluator.contract.schema import Prompt
from evaluator.data.leakage.held_out import known_manifests, overlaps
from evaluator.data.problems.problem import Problem
from evaluator.data.training_file import (
    require_training_file,
    trainer_prompt,
    trainer_reply,
    write_training_file,
)
from evaluator.errors import InputError, listed
from evaluator.runner.plan import make_plan
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord

log = logging.getLogger(__name__)


def export_problems(path: Path, overrides: Mapping[str, object], target: Path | None) -> None:
    require_training_file(target)
    plan = make_plan(path, overrides)
    if plan.sealed:
        raise InputError(
            f"{path}: rows {listed(plan.sealed[0].row_ids, most=3)} are sealed, and are never exported. "
            "Take them out, or make them the sealed set of your recipe."
        )
    if plan.split_role == "validation" or overlaps(
        plan.problems, known_manifests([path.parent], ["validation"]), inside=plan.split_role is None
    ):
        log.warning(
            "These include validation problems. A model trained on them can no longer be judged by them."
        )
    prompt = plan.contract.prompt
    if prompt.chat_template and prompt.prefill:
        log.warning(
            "TRL's GRPOTrainer starts a new message after a chat's prefill. Leave prompt.prefill out for it."
        )
    if prompt.chat_template_kwargs:
        log.warning("TRL's GRPOTrainer ignores the column chat_template_kwargs. Give them to GRPOConfig too.")
    prefill = {"prefill": prompt.prefill} if prompt.prefill and not prompt.chat_template else {}
    rows = [
        {
            "row_id": problem.row_id,
            "problem": problem.text,
            "answer": problem.reference,
            **trainer_prompt(prompt, plan.render(problem.text), prompt.prefill or ""),
            **prefill,
        }
        for problem in plan.problems
    ]
    write_training_file(rows, target)
    log.info("Wrote %s problems%s.", f"{len(rows):,}", f" to {target}" if target else "")


def export_outputs(folder: RunFolder, target: Path | None, *, allow_noncompliant: bool) -> None:
    """Writes each distinct right output of a problem once, under the prompt of its first call."""
    require_training_file(target)
    record, contract = folder.read_record(), folder.read_contract()
    _require_trainable(folder, record)
    # Of imported outputs, only the problem is known.
    prompt = validate(Prompt, contract.get("prompt", {"template": "{problem}"}), str(folder.contract_file))
    examples = record.examples.get("text", "")
    wanted = ["correct_compliant", "correct_noncompliant"] if allow_noncompliant else ["correct_compliant"]
    taken = {
        (call["problem"], call["output"]): call["finish_reason"]
        for calls in folder.read_rows(["problem", "output", "error_category", "finish_reason"])
        for call in calls
        if call["error_category"] in wanted
    }
    if cut_off := list(taken.values()).count("length"):
        log.warning(
            "%s of these outputs were cut off by the token limit, so they do not end well.", f"{cut_off:,}"
        )
    rows = [
        {
            **trainer_prompt(prompt, prompt.render(problem, examples)),
            "completion": trainer_reply(prompt, (record.prefill or "") + output),
        }
        for problem, output in taken
    ]
    write_training_file(rows, target)
    log.info("Wrote %s outputs%s.", f"{len(rows):,}", f" to {target}" if target else "")
    if not rows and not allow_noncompliant:
        log.warning(
            "No output is both right and in strict format. --allow-noncompliant takes every right one."
        )


def _require_trainable(folder: RunFolder, record: RunRecord) -> None:
    problems = [
        Problem(calls[0]["row_id"], calls[0]["problem"], "") for calls in folder.read_problems(["problem"])
    ]
    if not all(problem.text for problem in problems):
        raise InputError(f"{folder.path} lacks the text of its problems. Score a file that has it.")
    remedy = "Training on them would spoil every later figure, so export a run on the train split."
    if record.sealed_sets or record.split_role in ("validation", "test"):
        kind = "sealed" if record.sealed_sets else "validation"
        raise InputError(f"{folder.path} is on {kind} problems. {remedy}")
    # One problem of a split can quote another, and its recipe has already told them apart.
    inside = record.split_role is None
    for overlap in overlaps(problems, known_manifests(folder.near(), ("test", "validation")), inside=inside):
        raise InputError(
            f"{folder.path}: rows {listed(overlap.row_ids, most=3)} are problems of {overlap.manifest.name}. {remedy}"
        )
