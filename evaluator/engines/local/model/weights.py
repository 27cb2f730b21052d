"""What the headers of a model's weights say, read without loading them."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evaluator.contract.model_pin import is_local
from evaluator.contract.schema import Model
from evaluator.contract.weight_files import Tensor, has_whole_weights, read_weights
from evaluator.engines.local.model.adapters import adapter_rank
from evaluator.engines.local.model.files import fetch_tensors, fetch_weights
from evaluator.errors import InputError
from evaluator.util.hashing import value_sha256

_NOT_ARCHITECTURE = {"_name_or_path", "transformers_version", "use_cache"}
_WRAPPERS = ("base_model.model.", "_orig_mod.", "module.")  # PEFT, torch.compile and DistributedDataParallel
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
    tensors = read_weights(folder)
    if wrapped := sorted(name for name in tensors if name.startswith(_WRAPPERS)):
        unwrapped = re.sub(r"\A(?:base_model\.model|_orig_mod|module)\.|base_layer\.", "", wrapped[0])
        raise InputError(
            f"{model.id} lacks the weight {unwrapped}: it was saved from inside a wrapper, as {wrapped[0]}. "
            "Save the model itself, after merge_and_unload() if the wrapper is PEFT's."
        )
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
        adapter_rank=0 if model.adapter is None else adapter_rank(Path(model.adapter), tensors, model.id),
        architecture=_architecture(folder, tensors),
    )


def _architecture(folder: Path, tensors: Mapping[str, Tensor]) -> str | None:
    config = json.loads((folder / "config.json").read_bytes())
    # vLLM ties an output layer that is stored although the config ties it only if its values allow that.
    if "quantization_config" in config or (config.get("tie_word_embeddings") and "lm_head.weight" in tensors):
        return None
    return value_sha256([{key: config[key] for key in config.keys() - _NOT_ARCHITECTURE}, tensors])
