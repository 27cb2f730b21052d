"""What the headers of a model's weights and of its adapter say, read without loading them."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evaluator.contract.model_pin import ADAPTER_FILES, MODEL_FILES, folder_pin, is_local
from evaluator.contract.schema import Model
from evaluator.engines.model_files import fetch_weights
from evaluator.errors import InputError

ADAPTER_RANKS = (16, 32, 64, 128, 256, 320, 512)  # from vLLM's list; small adapters share the first
_MAX_HEADER_BYTES = 100 << 20  # the safetensors format's own limit
_LORA_TENSOR = re.compile(r"base_model\.model\.(.+)\.lora_([AB])\.weight")
# vLLM has none of these, and some would alter the base model under the next adapter.
_NOT_PLAIN = (
    *("use_dora", "modules_to_save", "lora_bias", "layer_replication", "alora_invocation_tokens"),
    *("use_qalora", "use_bdlora", "trainable_token_indices"),
)
_PLAIN_STARTS = ("true", "false", "gaussian", "eva", "orthogonal")

_FLOATS = ("F64", "F32", "F16", "BF16")


class Tensor(NamedTuple):
    shape: list[int]
    dtype: str
    stored_bytes: int


Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Weights:
    folder: Path
    float_values: int  # These are converted to the run's dtype as they load.
    quantised_bytes: int  # These stay as they are stored.
    largest_tensor: int  # in values
    adapter_rank: int


def inspect_weights(model: Model) -> Weights:
    folder = fetch_weights(model)
    tensors = {name: tensor for path in _weight_files(folder) for name, tensor in _tensors(path).items()}
    floats = [math.prod(tensor.shape) for tensor in tensors.values() if tensor.dtype in _FLOATS]
    return Weights(
        folder,
        float_values=sum(floats),
        quantised_bytes=sum(
            tensor.stored_bytes for tensor in tensors.values() if tensor.dtype not in _FLOATS
        ),
        largest_tensor=max(floats, default=0),
        adapter_rank=0 if model.adapter is None else _adapter_rank(Path(model.adapter), tensors, model.id),
    )


def require_same_files(model: Model, machine: str) -> None:
    """The same path can hold other files later, or on another machine."""
    for key, folder, files, pin in (
        ("model.id", model.id if is_local(model) else None, MODEL_FILES, model.revision),
        ("model.adapter", model.adapter, ADAPTER_FILES, model.adapter_revision),
    ):
        if folder is not None and folder_pin(Path(folder), files) != pin:
            raise InputError(
                f"{key}: on {machine}, {folder} is missing or is not what was pinned when this command began. "
                "Put the same files there, or run the command again."
            )


def has_whole_weights(folder: Path) -> bool:
    try:
        return bool([_tensors(path) for path in folder.glob("*.safetensors")])
    except InputError:
        return False


def _weight_files(folder: Path) -> list[Path]:
    """Mistral's models come twice: in shards, which the engines load, and in one consolidated file."""
    files = list(folder.glob("*.safetensors"))
    return [path for path in files if not path.name.startswith("consolidated")] or files


def _tensors(path: Path) -> Tensors:
    try:
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(size, _MAX_HEADER_BYTES)))
        tensors = {name: tensor for name, tensor in header.items() if name != "__metadata__"}
        if path.stat().st_size < 8 + size + max(tensor["data_offsets"][1] for tensor in tensors.values()):
            raise ValueError
        spans = {name: tensor["data_offsets"] for name, tensor in tensors.items()}
        return {
            name: Tensor(list(map(int, tensors[name]["shape"])), tensors[name]["dtype"], end - start)
            for name, (start, end) in spans.items()
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or only partly written. Save or download it again.") from error


def _adapter_rank(folder: Path, base: Tensors, model_id: str) -> int:
    """An engine passes over a tensor that it cannot place, and would then score the base model."""
    config_file, weights_file = (folder / name for name in ADAPTER_FILES)
    try:
        config = json.loads(config_file.read_bytes())
        features = [key for key in _NOT_PLAIN if config.get(key)]
    except (ValueError, AttributeError) as error:
        raise InputError(f"{config_file} is damaged. Save it again.") from error
    features += ["peft_type"] * (config.get("peft_type") != "LORA")
    features += ["bias"] * (config.get("bias", "none") != "none")
    features += ["init_lora_weights"] * (
        str(config.get("init_lora_weights", True)).lower() not in _PLAIN_STARTS
    )
    merge = "Merge it into its model, and give that as model.id."
    if features:
        raise InputError(f"model.adapter: {folder} is not a plain LoRA ({features[0]}). {merge}")

    rank = 0
    for name, (shape, *_) in _tensors(weights_file).items():
        found = _LORA_TENSOR.fullmatch(name)
        if found is None or len(shape) != 2:
            raise InputError(f"model.adapter: {folder} is not a plain LoRA ({name}). {merge}")
        own_rank, width = shape if found[2] == "A" else reversed(shape)
        # Older checkpoints leave out the first step of each name.
        target = base.get(f"{found[1]}.weight") or base.get(f"{found[1].partition('.')[2]}.weight")
        if target is None or width not in target.shape:
            raise InputError(
                f"model.adapter: {folder} does not fit {model_id} (at {found[1]}). Set model.id to its base model."
            )
        rank = max(rank, own_rank)
    if rank > ADAPTER_RANKS[-1]:
        raise InputError(f"model.adapter: {folder} has a rank over {ADAPTER_RANKS[-1]}. {merge}")
    return rank
