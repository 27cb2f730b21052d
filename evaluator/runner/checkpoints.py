"""A training job's starting model and checkpoints, as plans."""

import filecmp
import glob
import json
import logging
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaluator.contract.document import load_contract, only_cell
from evaluator.contract.model_pin import adapter_in, has_model, read_config
from evaluator.contract.overrides import with_overrides
from evaluator.contract.weight_files import has_whole_weights
from evaluator.errors import EvaluatorError, InputError
from evaluator.runner.plan import Plan, make_plan

_STEP = re.compile(r"(?!tmp|\.).*?([0-9]{1,18})")  # Trainers write into tmp-checkpoint-N first.
# A name may end in a decimal, a dtype, a version or a seed.
_OTHER_NUMBER = re.compile(r"(?:[0-9]\.|(?<![a-z])(?:b?f|fp|int|b?float|v|seed[-_=]?))[0-9]+$", re.IGNORECASE)
_SAID_STEP = re.compile(r"step[-_]?([0-9]{1,18})")  # An epoch may follow it.
# Where a step's folder may have its weights. Those under actor/ are verl's.
_INNER = ("actor/lora_adapter", "actor/huggingface", "actor/model/huggingface", "actor", ".", "lora_adapter")
_FOR_VERL = (
    " Have verl add hf_model to actor.checkpoint.save_contents, or merge the shards into actor/huggingface."
)
_FINAL = re.compile(r"final(?:[-_](?:model|checkpoint))?|checkpoint[-_]final", re.IGNORECASE)
_SHAPE = ("model_type", "hidden_size", "num_hidden_layers")

log = logging.getLogger(__name__)


def checkpoint_plans(
    path: Path, overrides: Mapping[str, object], folder: Path, *, may_be_early: bool
) -> list[Plan]:
    """Returns a plan for each step.

    With `may_be_early`, a job that has saved nothing yet has only its starting model.
    """
    generation = with_overrides(only_cell(path).values, overrides).get("generation")
    if isinstance(generation, dict) and generation.get("engine") == "openai":
        raise InputError("--checkpoints: a server does not have the checkpoints. Use a local engine.")
    checkpoints = _checkpoints(folder) if folder.is_dir() else {}
    if may_be_early and not folder.is_dir():
        log.info("--checkpoints: there is no folder %s yet.", folder)
    if not checkpoints and not may_be_early:
        if not folder.is_dir():
            raise InputError(
                f"--checkpoints: there is no folder {folder}. Give the training job's output folder."
            )
        raise InputError(
            f"--checkpoints: {folder} has no checkpoint, such as checkpoint-100. For one model, set model.id."
        )
    settings = {step: with_checkpoint(overrides, found) for step, found in sorted(checkpoints.items())}
    if 0 not in settings and _is_start(path, overrides, next(iter(checkpoints.values()), None)):
        settings = {0: dict(overrides), **settings}
    plans: list[Plan] = []
    for step, keys in settings.items():
        plan = replace(plans[0], contract=load_contract(path, keys)) if plans else make_plan(path, keys)
        plans.append(replace(plan, checkpoint_step=step))
    return plans


def with_checkpoint(overrides: Mapping[str, object], checkpoint: Path) -> dict[str, object]:
    """Returns overrides that run a checkpoint.

    A whole checkpoint takes the place of the contract's model and adapter. An adapter alone is put on that model,
    and a .pth file gives it other weights.
    """
    if checkpoint.is_file():
        return {**overrides, "model.weights": str(checkpoint), "model.weights_revision": None}
    if (adapter := adapter_in(checkpoint)) and not has_model(checkpoint):
        return {**overrides, "model.adapter": str(adapter), "model.adapter_revision": None}
    return {key: value for key, value in overrides.items() if key != "model.revision"} | {
        "model.id": str(checkpoint),
        "model.adapter": None,
        **dict.fromkeys(("model.adapter_revision", "model.weights", "model.weights_revision")),
    }


def _is_start(path: Path, overrides: Mapping[str, object], checkpoint: Path | None) -> bool:
    """Returns whether the contract's own model can be the one that the job began with, and says so."""
    try:
        model = load_contract(path, overrides).model
        if checkpoint and checkpoint.is_dir() and (trained := _json(checkpoint / "config.json")):
            config = read_config(model)
            if any(config.get(key) != trained.get(key) for key in _SHAPE):
                raise InputError(f"{model.id} has another shape than {checkpoint}.")
    except EvaluatorError as error:
        if checkpoint is None:
            raise
        log.warning("There is no step 0: %s Give the job's starting model with --set model.id=.", error)
        return False
    log.info("Step 0 is the contract's model, %s.", model.id)
    return True


def _checkpoints(folder: Path) -> dict[int, Path]:
    found: dict[int, Path] = {}
    finals = []
    for path in sorted(each for each in folder.iterdir() if each.is_dir() or each.suffix == ".pth"):
        name = path.name if path.is_dir() else path.stem
        named = path.is_file() and _SAID_STEP.search(name)
        named = named or (None if _OTHER_NUMBER.search(name) else _STEP.fullmatch(name))
        is_verls = (path / "actor").is_dir()
        # The book's trainers save their last weights under the name that the steps begin with.
        is_final = _FINAL.fullmatch(name) or (
            path.is_file() and any(folder.glob(f"{glob.escape(name)}[-_]step*.pth"))
        )
        path = next(filter(has_whole_weights, (path / each for each in _INNER)), path)
        if not (named or is_final or (path.is_file() and list(folder.glob("*.pth")) == [path])):
            why = (
                "it is still being written"
                if path.name.startswith("tmp")
                else "its name is not final and has no step"
            )
            log.info("%s is passed over: %s.", path, why)
        elif not (zipfile.is_zipfile(path) if path.is_file() else has_whole_weights(path)):
            log.warning("%s has no whole weights, so it is left out.%s", path, _FOR_VERL * is_verls)
        elif not named:
            finals.append(path)
        elif found.setdefault(int(named[1]), path) != path:
            raise InputError(
                f"--checkpoints: {found[int(named[1])]} and {path} are the same step. Move one away."
            )
    if (found or finals) and has_whole_weights(folder):
        log.info(
            "The model in %s itself is passed over: only folders count. Save it as %s.",
            folder,
            folder / "final",
        )
    for final in finals:
        last = max(found, default=0)
        # A trainer may end by loading its best checkpoint, which need not be the last.
        if twin := next((each for each in found.values() if _have_same_weights(final, each)), None):
            log.info("%s is passed over: it has the weights of %s.", final, twin)
            continue
        step = (_json(final / "trainer_state.json") or _json(folder / "trainer_state.json")).get(
            "global_step"
        )
        if not isinstance(step, int) or step <= last:
            step = last + 1
            log.info("%s names no later step than the checkpoints, so it is listed as step %d.", final, step)
        found[step] = final
    return found


def _have_same_weights(first: Path, second: Path) -> bool:
    if first.is_file() or second.is_file():
        return first.is_file() and second.is_file() and [] != _checksums(first) == _checksums(second)
    patterns = ("*.safetensors", "lora_adapter/*.safetensors")
    names = {
        file.relative_to(each) for each in (first, second) for name in patterns for file in each.glob(name)
    }
    same, _, _ = filecmp.cmpfiles(first, second, names, shallow=False)
    return len(same) == len(names)


def _checksums(file: Path) -> list[int]:
    """Returns those of a .pth file's tensors. The rest of it holds the file's own name."""
    with zipfile.ZipFile(file) as archive:
        return [each.CRC for each in archive.infolist() if "/data/" in each.filename]


def _json(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}
