"""The tensors in a safetensors file, read from its header alone."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open

from evaluator.errors import EvaluatorError, InputError

ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
_SHARD = re.compile(r"(?P<stem>.+)-[0-9]{5}-of-(?P<count>[0-9]{5})\.safetensors")


class Tensor(NamedTuple):
    shape: list[int]
    dtype: str  # such as BF16, F8_E4M3 or U8

    @property
    def stored_bytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)
        return math.prod(self.shape) * (int(bits[0]) if bits else 8) // 8


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        with safe_open(path, framework="numpy") as file:
            slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118 - It is no mapping.
            return {name: Tensor(each.get_shape(), each.get_dtype()) for name, each in slices.items()}
    except SafetensorError as error:
        raise InputError(f"{path} is damaged, or only partly written. Save or download it again.") from error


def read_weights(folder: Path) -> dict[str, Tensor]:
    """Returns the tensors that an engine would load from a folder, and refuses one that lacks a shard."""
    listed = _index(folder)
    tensors = {
        name: tensor for path in _shards(folder, listed) for name, tensor in read_tensors(path).items()
    }
    require_weights(folder, [name for name in listed if name not in tensors])
    return tensors


def require_weights(folder: Path, missing: Sequence[str], error: type[EvaluatorError] = InputError) -> None:
    if missing:
        raise error(
            f"{folder} lacks the weight {missing[0]}. Save the whole model again, with save_pretrained."
        )


def has_whole_weights(folder: Path) -> bool:
    with suppress(InputError):
        read_weights(folder)
        return any(folder.glob("*.safetensors"))
    return False


def _index(folder: Path) -> dict[str, str]:
    """Returns the file of each tensor, if the model is saved in shards."""
    path = folder / "model.safetensors.index.json"
    if not path.exists():
        return {}
    try:
        return dict(json.loads(path.read_bytes())["weight_map"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or only partly written. Save or download it again.") from error


def _shards(folder: Path, index: dict[str, str]) -> list[Path]:
    present = sorted(path.name for path in folder.glob("*.safetensors"))
    # Mistral's models come twice: in shards, which the engines load, and in one consolidated file.
    names = sorted(set(index.values())) or [name for name in present if "consolidated" not in name] or present
    needed = set(names)
    for shard in filter(None, map(_SHARD.fullmatch, names)):  # The index is written last.
        count = shard["count"]
        if not index:
            needed.update(f"{shard['stem']}-{n:05}-of-{count}.safetensors" for n in range(1, int(count) + 1))
    if lacking := sorted(needed.difference(present)):
        held = next((f", which holds {name}" for name, file in index.items() if file == lacking[0]), "")
        raise InputError(
            f"{folder} lacks {lacking[0]}{held}. Wait until it is written, or save the model again."
        )
    return [folder / name for name in names]
