"""A training job's starting model and checkpoints, as plans."""

import filecmp
import glob
import json
import logging
import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from evaluator.contract.document import read_cells, resolve
from evaluator.contract.model_pin import adapter_in, has_model, read_config
from evaluator.contract.overrides import with_overrides
from evaluator.contract.sweeps import Variant, reject_overrides_of_swept_keys
from evaluator.contract.templates import fill
from evaluator.contract.weight_files import has_whole_weights
from evaluator.data.problems.loading import ProblemSet
from evaluator.errors import EvaluatorError, InputError
from evaluator.runner.plan import Plan, plan_of, require_sound_cells
from evaluator.runner.step_weights import advice_for, policy_in

_STEP = re.compile(r"(?!tmp|\.).*?([0-9]{1,18})")  # Trainers write into tmp-checkpoint-N first.
# A name may end in a decimal, a dtype, a version or a seed.
_OTHER_NUMBER = re.compile(r"(?:[0-9]\.|(?<![a-z])(?:b?f|fp|int|b?float|v|seed[-_=]?))[0-9]+$", re.IGNORECASE)
_SAID_STEP = re.compile(r"step[-_]?([0-9]{1,18})")  # An epoch may follow it.
_FINAL = re.compile(r"final(?:[-_](?:model|checkpoint))?|checkpoint[-_]final", re.IGNORECASE)
_SHAPE = ("model_type", "hidden_size", "num_hidden_layers")

log = logging.getLogger(__name__)


def checkpoint_plans(
    path: Path, overrides: Mapping[str, object], folder: Path, *, may_be_early: bool
) -> list[Plan]:
    """Returns a plan for each step of a contract, or of each run of a sweep. `folder` may hold `{AXIS}`.

    With `may_be_early`, a job that has saved nothing yet has only its starting model.
    """
    saved_in = cache(partial(_saved_steps, may_be_early=may_be_early))
    loaded: dict[str, ProblemSet] = {}
    plans: list[Plan] = []
    for cell in read_cells(path):
        generation = with_overrides(cell.values, overrides).get("generation")
        if isinstance(generation, dict) and generation.get("engine") == "openai":
            raise InputError("--checkpoints: a server does not have the checkpoints. Use a local engine.")
        reject_overrides_of_swept_keys(cell, overrides, str(path))
        checkpoints = saved_in(_job_folder(folder, cell))
        settings = {step: with_checkpoint(overrides, found) for step, found in sorted(checkpoints.items())}
        if 0 not in settings and _is_start(cell, path, overrides, list(checkpoints.values())):
            settings = {0: dict(overrides), **settings}
        for step, keys in settings.items():
            plan = plan_of(
                cell._replace(axes={}), path, keys, loaded
            )  # A checkpoint replaces any variant's model.
            place = plan.place and plan.place._replace(position=len(plans), step=step)
            plans.append(replace(plan, checkpoint_step=step, place=place))
    for model in dict.fromkeys(plan.contract.model.id for plan in plans if plan.checkpoint_step == 0):
        log.info("Step 0 is %s.", model)
    require_sound_cells(plans)
    return plans


def _job_folder(template: Path, cell: Variant) -> Path:
    seeds = cell.axes.get("seed", {})
    if len(seeds) > 1 and not any(seeds.values()) and "{seed}" not in str(template):
        raise InputError(
            f"--checkpoints: {template} is the same for every seed. "
            "Put in the axis, as in 'outputs/{recipe}-{seed}'."
        )
    return Path(fill(str(template), **(cell.place.axes if cell.place else {})))


def _saved_steps(folder: Path, *, may_be_early: bool) -> dict[int, Path]:
    if folder.is_dir():
        checkpoints = _checkpoints(folder)
        if not checkpoints and not may_be_early:
            raise InputError(
                f"--checkpoints: {folder} has no checkpoint, such as checkpoint-100. For one model, set model.id."
            )
        return checkpoints
    if not may_be_early:
        raise InputError(
            f"--checkpoints: there is no folder {folder}. Give the training job's output folder. In a sweep, {{AXIS}} "
            "stands for a variant, and the base model needs none: it is step 0."
        )
    log.info("--checkpoints: there is no folder %s yet.", folder)
    return {}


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


def _is_start(
    cell: Variant, path: Path, overrides: Mapping[str, object], checkpoints: Sequence[Path]
) -> bool:
    """Returns whether the contract's own model can be the one that the job began with."""
    first = next(iter(checkpoints), None)
    try:
        model = resolve(cell, path, overrides).model
        if first and first.is_dir() and (trained := _json(first / "config.json")):
            config = read_config(model)
            if any(config.get(key) != trained.get(key) for key in _SHAPE):
                raise InputError(f"{model.id} has another shape than {first}.")
    except EvaluatorError as error:
        if first is None:
            raise
        log.warning("There is no step 0: %s Give the job's starting model with --set model.id=.", error)
        return False
    own = Path(model.adapter or model.weights or model.id).resolve()
    if own in map(Path.resolve, checkpoints) or (
        _FINAL.fullmatch(own.name) and first and own.parent in first.resolve().parents
    ):
        raise InputError(
            f"--checkpoints: the contract's model would be step 0, but {own} is the job's own result. "
            "Have the contract, and each variant, name the model that the job began with."
        )
    return True


def _checkpoints(folder: Path) -> dict[int, Path]:
    found: dict[int, Path] = {}
    finals = []
    for path in sorted(each for each in folder.iterdir() if each.is_dir() or each.suffix == ".pth"):
        name = path.name if path.is_dir() else path.stem
        named = path.is_file() and _SAID_STEP.search(name)
        named = named or (None if _OTHER_NUMBER.search(name) else _STEP.fullmatch(name))
        # The book's trainers save their last weights under the name that the steps begin with.
        is_final = _FINAL.fullmatch(name) or (
            path.is_file() and any(folder.glob(f"{glob.escape(name)}[-_]step*.pth"))
        )
        if not (named or is_final or (path.is_file() and list(folder.glob("*.pth")) == [path])):
            why = (
                "it is still being written"
                if path.name.startswith("tmp")
                else "its name is not final and has no step"
            )
            log.info("%s is passed over: %s.", path, why)
        elif (weights := policy_in(path)) is None:
            log.warning("%s has no whole weights, so it is left out.%s", path, advice_for(path))
        elif not named:
            finals.append(weights)
        elif found.setdefault(int(named[1]), weights) != weights:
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
