"""Which of a model's parameters its files leave unfilled, by their names alone."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

_LAYER = re.compile(r"\.[0-9]+\.")
_EXPERT = re.compile(r"(?P<layer>.*\.experts)\.(?P<number>[0-9]+)\.(?P<part>.+)")


def missing_weights(
    parameters: Iterable[str],
    loaded: Collection[str],
    stored: Collection[str],
    fused: Mapping[str, Sequence[str]],
) -> list[str]:
    """Returns the tensors that should have been stored, in the order of the model's parameters.

    `loaded` has the parameters that the engine wrote to. One part of a fused layer is enough to be among them, so
    `fused` names the parts: q_proj, k_proj and v_proj, for qkv_proj.
    """
    endings = set(map(_from_layer, stored))
    missing = []
    for parameter in parameters:
        parts = _parts(parameter, fused)
        lacking = [part for part in parts if _from_layer(part) not in endings]
        is_stored_whole = _from_layer(parameter) in endings
        # If it was loaded and no part is found, the files name it in another way.
        if not is_stored_whole and (parameter not in loaded or len(lacking) < len(parts)):
            missing += lacking
    return [*missing, *_missing_of_experts(stored)]


def _parts(parameter: str, fused: Mapping[str, Sequence[str]]) -> list[str]:
    *path, module, kind = parameter.split(".") if "." in parameter else ("", parameter)
    if module not in fused:
        return [parameter]
    return [".".join([*path, part, kind]) for part in fused[module]]


def _from_layer(name: str) -> str:
    """Returns a name from its layer's number on, since an engine may nest the layers in other modules."""
    found = _LAYER.search(name)
    return name[found.start() :] if found else name


def _missing_of_experts(stored: Collection[str]) -> list[str]:
    """Returns the tensors that only some of a layer's experts have."""
    # An engine fuses all of a layer's experts, and each of them has the same tensors.
    parts = defaultdict(set)
    count = 0
    for found in filter(None, map(_EXPERT.fullmatch, stored)):
        parts[found["layer"]].add(found["part"])
        count = max(count, int(found["number"]) + 1)
    expected = (
        f"{layer}.{number}.{part}"
        for layer in sorted(parts)
        for number in range(count)
        for part in sorted(parts[layer])
    )
    return [name for name in expected if name not in stored]
