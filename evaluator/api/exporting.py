"""Problems and right outputs, as files to train on."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from evaluator.analysis.stored_run import StoredRun
from evaluator.contract.keys import validate
from evaluator.contract.schema import Prompt
from evaluator.data.leakage.held_out import known_manifests
from evaluator.data.leakage.screening import Screen
from evaluator.data.problems.problem import Problem
from evaluator.data.training_file import (
    require_training_file,
    trainer_prompt,
    trainer_reply,
    write_training_file,
)
from evaluator.errors import InputError
from evaluator.runner.plan import make_plan
from evaluator.store.folder import RunFolder

_RANGE = re.compile(r"(\d*\.?\d+):(\d*\.?\d+)")

log = logging.getLogger(__name__)


class _Origin(NamedTuple):
    """What an export needs to know of the contract or the run that its problems come from."""

    path: Path
    near: Sequence[Path]
    role: str | None
    prompt: Prompt
    examples: str

    def prompt_columns(self, problem: str, prefill: str = "") -> dict[str, Any]:
        return trainer_prompt(self.prompt, self.prompt.render(problem, self.examples), prefill)


def export_problems(
    path: Path | None,
    overrides: Mapping[str, object],
    target: Path | None,
    *,
    keep_held_out: bool = False,
    run: RunFolder | None = None,
    pass_rate: str | None = None,
) -> None:
    """Writes a contract's problems, or a run's. With both, the run chooses the problems and the contract the prompt."""
    require_training_file(target)
    chosen = _by_pass_rate(run, pass_rate) if run else []
    if path is None:
        assert run is not None
        origin = _origin_of(run)
        problems = chosen
    else:
        plan = make_plan(path, overrides)
        data = plan.contract.data
        near = [path.parent, *(Path(each).parent for each in (data.file, data.split) if each)]
        origin = _Origin(path, near, plan.split_role, plan.contract.prompt, plan.examples.text)
        texts = {problem.text for problem in chosen}
        problems = [problem for problem in plan.problems if run is None or problem.text in texts]
        if not problems:
            raise InputError(
                f"{path} has none of the problems that the run chose. Give the run's own contract."
            )
    prompt = origin.prompt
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
            **origin.prompt_columns(problem.text, prompt.prefill or ""),
            **prefill,
        }
        for problem in problems
    ]
    rows = _screened(rows, [problem.text for problem in problems], origin, keep_held_out)
    write_training_file(rows, target)
    log.info("Wrote %s problems%s.", f"{len(rows):,}", f" to {target}" if target else "")


def export_outputs(
    folder: RunFolder, target: Path | None, *, allow_noncompliant: bool, keep_held_out: bool = False
) -> None:
    """Writes each distinct right output of a problem once, under the prompt of its first call."""
    require_training_file(target)
    origin = _origin_of(folder)
    prefill = folder.read_record().prefill or ""
    wanted = ["correct_compliant", "correct_noncompliant"] if allow_noncompliant else ["correct_compliant"]
    right = {
        (call["problem"], call["output"]): call["finish_reason"] in ("length", "loop")
        for calls in folder.read_rows(["problem", "output", "error_category", "finish_reason"])
        for call in calls
        if call["error_category"] in wanted
    }
    taken = [key for key, is_cut_off in right.items() if not is_cut_off]
    rows = [
        {**origin.prompt_columns(problem), "completion": trainer_reply(origin.prompt, prefill + output)}
        for problem, output in taken
    ]
    rows = _screened(rows, [problem for problem, _ in taken], origin, keep_held_out)
    if cut_off := sum(right.values()):
        log.info(
            "Left out %s right outputs that were cut off, as they would teach a model not to end.",
            f"{cut_off:,}",
        )
    write_training_file(rows, target)
    log.info("Wrote %s outputs%s.", f"{len(rows):,}", f" to {target}" if target else "")
    if not rows and not allow_noncompliant:
        log.warning(
            "No output is both right and in strict format. --allow-noncompliant takes every right one."
        )


def _screened(
    rows: list[dict[str, Any]], problems: list[str], origin: _Origin, keep_held_out: bool
) -> list[dict[str, Any]]:
    remedy = "Training on them would spoil every later figure, so export the train split"
    if origin.role == "test":
        raise InputError(f"{origin.path} is on sealed problems, which are never exported. {remedy}.")
    if origin.role == "validation" and not keep_held_out:
        raise InputError(f"{origin.path} is on validation problems. {remedy}, or pass --keep-held-out.")
    screen = Screen(origin.near, keep_held_out=keep_held_out, is_train_split=origin.role == "train")
    screen.require_clean_template(origin.prompt_columns("", origin.prompt.prefill or ""), origin.path)
    return screen.kept(rows, problems, origin.path)


def _origin_of(folder: RunFolder) -> _Origin:
    record = folder.read_record()
    if not all(calls[0]["problem"] for calls in folder.read_problems(["problem"])):
        raise InputError(f"{folder.path} lacks the text of its problems. Score a file that has it.")
    known = {manifest.content_sha256 for manifest in known_manifests(folder.near())}
    if any(each["content_sha256"] not in known for each in record.sealed_sets):
        raise InputError(
            f"{folder.path} has sealed problems, whose test.json is no longer found. Put it in the folder splits."
        )
    # Of imported outputs, only the problem is known.
    keys = folder.read_contract().get("prompt", {"template": "{problem}"})
    prompt = validate(Prompt, keys, str(folder.contract_file))
    is_sealed = any(each["problems"] == record.problems for each in record.sealed_sets)
    role = "test" if is_sealed else record.split_role
    return _Origin(folder.path, folder.near(), role, prompt, record.examples.get("text", ""))


def _by_pass_rate(folder: RunFolder, pass_rate: str | None) -> list[Problem]:
    """Returns the problems of which the share of right samples is in the range, both ends included."""
    found = _RANGE.fullmatch(pass_rate or "0:1")
    if not found or not float(found[1]) <= float(found[2]) <= 1:
        raise InputError(
            f"--pass-rate is {pass_rate}. Give two shares from 0 to 1, the lower first, as in 0.2:0.8."
        )
    samples = StoredRun.open(folder).rows.filter(role="answer")
    with folder.reading():
        rates = (
            samples.group_by("row_id", "problem", "reference", maintain_order=True)
            .agg(pl.col("correct").mean(), pl.len())
            .collect()
        )
    if pass_rate and rates["len"].max() == 1:
        raise InputError(
            f"{folder.path} has one output for each problem, so it has no pass rates. Run it with generation.samples."
        )
    chosen = rates.filter(pl.col("correct").round(9).is_between(float(found[1]), float(found[2])))
    if chosen.is_empty():
        raise InputError(f"no problem of {folder.path} has a pass rate in {pass_rate}. Widen it.")
    log.info("%s of %s problems have such a pass rate.", f"{chosen.height:,}", f"{rates.height:,}")
    return [Problem(*row) for row in chosen.select("row_id", "problem", "reference").rows()]
