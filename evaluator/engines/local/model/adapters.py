"""Checking that an adapter fits its model, from the headers of their files."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluator.contract.weight_files import ADAPTER_FILES, Tensor, read_tensors
from evaluator.errors import InputError

ADAPTER_RANKS = (16, 32, 64, 128, 256, 320, 512)  # from vLLM's list; small adapters share the first
_LORA_TENSOR = re.compile(r"base_model\.model\.(.+)\.lora_([AB])\.weight")
# vLLM has none of these, and some would alter the base model under the next adapter.
_NOT_PLAIN = (
    *("use_dora", "modules_to_save", "lora_bias", "layer_replication", "alora_invocation_tokens"),
    *("use_qalora", "use_bdlora", "trainable_token_indices"),
)
_PLAIN_STARTS = ("true", "false", "gaussian", "eva", "orthogonal")
_BODIES = ("model.", "transformer.")  # Older checkpoints leave this start out of every name.


def adapter_rank(folder: Path, base: Mapping[str, Tensor], model_id: str) -> int:
    """Returns the rank that an adapter's engine needs, and refuses one that does not fit the model.

    An engine passes over a tensor that it cannot place, and would then score the base model.
    """
    config_file, weights_file = (folder / name for name in ADAPTER_FILES)
    try:
        config = json.loads(config_file.read_bytes())
        is_unusual = {
            **{key: config.get(key) for key in _NOT_PLAIN},
            "peft_type": config.get("peft_type") != "LORA",
            "bias": config.get("bias", "none") != "none",
            "init_lora_weights": str(config.get("init_lora_weights", True)).lower() not in _PLAIN_STARTS,
        }
    except (ValueError, AttributeError) as error:
        raise InputError(f"{config_file} is damaged. Save it again.") from error
    merge = "Merge it into its model, and give that as model.id."
    if features := [key for key, unusual in is_unusual.items() if unusual]:
        raise InputError(f"model.adapter: {folder} is not a plain LoRA ({features[0]}). {merge}")

    tensors = read_tensors(weights_file)
    rank = 0
    if not tensors:
        raise InputError(
            f"model.adapter: {weights_file} has no tensors. Save it again, with its weights gathered."
        )
    starts = () if any(name.startswith(_BODIES) for name in base) else _BODIES
    modules = {start + name: tensor for start in ("", *starts) for name, tensor in base.items()}
    for name, (shape, _) in tensors.items():
        found = _LORA_TENSOR.fullmatch(name)
        if found is None or len(shape) != 2:
            raise InputError(f"model.adapter: {folder} is not a plain LoRA ({name}). {merge}")
        module = found[1]
        (own_rank, width) = shape if found[2] == "A" else reversed(shape)
        if (target := modules.get(f"{module}.weight")) is None or width not in target.shape:
            raise InputError(
                f"model.adapter: {folder} does not fit {model_id} (at {module}). Set model.id to its base model, "
                "or save it from the model itself, without a wrapper such as torch.compile's."
            )
        if not all(f"base_model.model.{module}.lora_{half}.weight" in tensors for half in "AB"):
            raise InputError(f"model.adapter: {weights_file} has only one half of {module}. Save it again.")
        for key, value, is_sound in (
            ("lora_alpha", alpha := _setting(config, "lora_alpha", "alpha_pattern", module), bool(alpha)),
            ("r", given := _setting(config, "r", "rank_pattern", module), given == own_rank),
        ):
            if not is_sound:
                raise InputError(
                    f"model.adapter: {config_file} has {key} = {value} for {module}, whose rank is {own_rank}, "
                    "so its scale would be wrong. Put in the value that it was trained with."
                )
        rank = max(rank, own_rank)
    rank = max(
        rank, config.get("r") or 0
    )  # vLLM asks for this one, even if rank_pattern lowers every module.
    if rank > ADAPTER_RANKS[-1]:
        raise InputError(f"model.adapter: {folder} has a rank over {ADAPTER_RANKS[-1]}. {merge}")
    return rank


def _setting(config: Mapping[str, Any], key: str, patterns: str, module: str) -> Any:
    """Returns a module's value: that of the first pattern that matches the end of its name, or the general one."""
    own = (
        value
        for pattern, value in (config.get(patterns) or {}).items()
        if re.search(rf"(^|\.)({pattern})$", module)
    )
    return next(own, config.get(key))
