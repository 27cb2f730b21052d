"""What the headers of a model's weights and of its adapter say, read without loading them."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evaluator.contract.model_pin import ADAPTER_FILES, is_local
from evaluator.contract.schema import Model
from evaluator.contract.weight_files import Tensor, has_whole_weights, read_tensors
from evaluator.engines.local.model.files import fetch_tensors, fetch_weights
from evaluator.errors import InputError
from evaluator.util.hashing import value_sha256

ADAPTER_RANKS = (16, 32, 64, 128, 256, 320, 512)  # from vLLM's list; small adapters share the first
_LORA_TENSOR = re.compile(r"base_model\.model\.(.+)\.lora_([AB])\.weight")
# vLLM has none of these, and some would alter the base model under the next adapter.
_NOT_PLAIN = (
    *("use_dora", "modules_to_save", "lora_bias", "layer_replication", "alora_invocation_tokens"),
    *("use_qalora", "use_bdlora", "trainable_token_indices"),
)
_PLAIN_STARTS = ("true", "false", "gaussian", "eva", "orthogonal")

_NOT_ARCHITECTURE = {"_name_or_path", "transformers_version", "use_cache"}
_FLOATS = ("F64", "F32", "F16", "BF16")


@dataclass(frozen=True)
class Weights:
    folder: Path
    float_values: int  # These are converted to the run's dtype as they load.
    quantised_bytes: int  # These stay as they are stored.
    largest_tensor: int  # in values
    adapter_rank: int
    architecture: str | None = None  # a hash of all but the values, if other values can be loaded in place


def inspect_weights(model: Model) -> Weights:
    folder = fetch_weights(model)
    tensors = {name: tensor for path in _weight_files(folder) for name, tensor in read_tensors(path).items()}
    return _describe(model, folder, tensors)


def preview_weights(model: Model, folder: Path) -> Weights:
    """Returns what `inspect_weights` would, but reads the headers from the hub if the weights are not here."""
    if is_local(model) or model.weights or has_whole_weights(folder):
        return inspect_weights(model)
    return _describe(model, folder, fetch_tensors(model))


def _describe(model: Model, folder: Path, tensors: Mapping[str, Tensor]) -> Weights:
    floats = [math.prod(tensor.shape) for tensor in tensors.values() if tensor.dtype in _FLOATS]
    return Weights(
        folder,
        float_values=sum(floats),
        quantised_bytes=sum(
            tensor.stored_bytes for tensor in tensors.values() if tensor.dtype not in _FLOATS
        ),
        largest_tensor=max(floats, default=0),
        adapter_rank=0 if model.adapter is None else _adapter_rank(Path(model.adapter), tensors, model.id),
        architecture=_architecture(folder, tensors),
    )


def _architecture(folder: Path, tensors: Mapping[str, Tensor]) -> str | None:
    config = json.loads((folder / "config.json").read_bytes())
    # vLLM ties an output layer that is stored although the config ties it only if its values allow that.
    if "quantization_config" in config or (config.get("tie_word_embeddings") and "lm_head.weight" in tensors):
        return None
    return value_sha256([{key: config[key] for key in config.keys() - _NOT_ARCHITECTURE}, tensors])


def _weight_files(folder: Path) -> list[Path]:
    """Lists the files that the engines load.

    Mistral's models come twice: in shards, which the engines load, and in one consolidated file.
    """
    files = list(folder.glob("*.safetensors"))
    return [path for path in files if not path.name.startswith("consolidated")] or files


def _adapter_rank(folder: Path, base: Mapping[str, Tensor], model_id: str) -> int:
    """Returns an adapter's rank, and refuses one that does not fit the model.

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

    rank = 0
    for name, (shape, _) in read_tensors(weights_file).items():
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
