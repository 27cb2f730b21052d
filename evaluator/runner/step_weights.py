"""Finding the policy's weights inside the folder of one training step."""

import re
import zipfile
from pathlib import Path

from evaluator.contract.model_pin import adapter_in, has_model
from evaluator.contract.weight_files import has_whole_weights
from evaluator.errors import InputError

_OTHER_ROLE = re.compile(
    r"(?<![a-z])(?:critic|value|ref|reference|reward|rm|teacher)(?![a-z])", re.IGNORECASE
)
_VERLS_ADAPTER = "lora_adapter"


def policy_in(step: Path) -> Path | None:
    """Returns the folder with the policy's model or adapter, or None if the step has no whole weights."""
    if step.is_file():
        return step if zipfile.is_zipfile(step) else None
    if has_whole_weights(step):
        return step
    folders = sorted({file.parent for file in step.rglob("*.safetensors")})
    found = [
        folder
        for folder in folders
        if not _OTHER_ROLE.search(str(folder.relative_to(step))) and has_whole_weights(folder)
    ]
    held = [adapter_in(folder) for folder in found if has_model(folder)]
    found = [folder for folder in found if has_model(folder) or folder not in held]
    # With LoRA, verl saves the adapter, and beside it the model inside PEFT's wrapper, which no engine loads.
    beside = [folder for folder in found if folder.name == _VERLS_ADAPTER]
    found = [
        folder
        for folder in found
        if not any(has_model(folder) and adapter.parent in folder.parents for adapter in beside)
    ]
    if len(found) > 1:
        raise InputError(
            f"--checkpoints: {found[0]} and {found[1]} could both be the policy. Move one out of {step}."
        )
    return found[0] if found else None


def advice_for(step: Path) -> str:
    """Returns how to get whole weights for a step that has only a trainer's shards, and else nothing."""
    if not any(next(step.rglob(pattern), None) for pattern in ("model_world_size_*.pt", "*.distcp", "actor")):
        return ""
    return (
        " Merge its shards into a folder inside it, with verl.model_merger. Without LoRA, you can instead add "
        "hf_model to verl's checkpoint.save_contents."
    )
