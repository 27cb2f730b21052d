"""The tensors in a safetensors file, read from its header alone."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open

from evaluator.errors import InputError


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


def has_whole_weights(folder: Path) -> bool:
    try:
        return bool([read_tensors(path) for path in folder.glob("*.safetensors")])
    except InputError:
        return False
