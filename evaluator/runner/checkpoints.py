"""A training job's checkpoints, as plans."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from evaluator.contract.model_pin import ADAPTER_FILES
from evaluator.contract.weight_files import has_whole_weights
from evaluator.errors import InputError
from evaluator.runner.plan import Plan, make_plan

_STEP = re.compile(r"(?!tmp|\.).*?([0-9]{1,18})")  # Trainers write into tmp-checkpoint-N first.

log = logging.getLogger(__name__)


def checkpoint_plans(path: Path, overrides: Mapping[str, object], folder: Path) -> list[Plan]:
    """A whole checkpoint takes the place of the contract's model, and an adapter is put on it."""
    plans: list[Plan] = []
    for step, checkpoint in sorted(_checkpoints(folder).items()):
        if (checkpoint / ADAPTER_FILES[0]).exists():
            settings = {**overrides, "model.adapter": str(checkpoint)}
        else:
            settings = {key: value for key, value in overrides.items() if key != "model.revision"}
            settings["model.id"] = str(checkpoint)
        plans.append(replace(make_plan(path, settings, plans[0] if plans else None), checkpoint_step=step))
    return plans


def _checkpoints(folder: Path) -> dict[int, Path]:
    if not folder.is_dir():
        raise InputError(
            f"--checkpoints: there is no folder {folder}. Give the training job's output folder."
        )
    found: dict[int, Path] = {}
    for path in sorted(filter(Path.is_dir, folder.iterdir())):
        if (named := _STEP.fullmatch(path.name)) is None:
            continue
        if not has_whole_weights(path):
            log.warning("%s has no whole safetensors weights, so it is left out.", path)
        elif found.setdefault(int(named[1]), path) != path:
            raise InputError(
                f"--checkpoints: {found[int(named[1])]} and {path} are the same step. Move one away."
            )
    if not found:
        raise InputError(
            f"--checkpoints: {folder} has no checkpoint, such as checkpoint-100. For one model, set model.id."
        )
    return found
