"""Laying keys over a contract's, as `extends`, a sweep's variant and `--set` all do."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from evaluator.contract.schema import SOURCES, FileLayout, Strategy

# Changing an id clears its revision.
_PINS = (
    ("model", "id", "revision"),
    ("model", "adapter", "adapter_revision"),
    ("model", "weights", "weights_revision"),
    ("strategy", "scorer", "scorer_revision"),
    ("strategy", "reward_model", "reward_model_revision"),
)
# A file has no way to take a key back, so a new value of a switch drops the keys of the old one.
_SWITCHES = (
    ("generation", "do_sample", ("temperature", "top_p", "top_k", "min_p", "samples")),
    ("prompt", "chat_template", ("system", "chat_template_kwargs")),
    ("strategy", "kind", tuple(Strategy.model_fields)),
)


def laid_over(values: Mapping[str, Any], layer: Mapping[str, Any], *, is_file: bool = True) -> dict[str, Any]:
    result = deepcopy(dict(values))
    for name, key in list(_outdated(values, layer, is_file)):
        result[name].pop(key, None)
    _merge(result, layer)
    return result


def combined(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the layers as one, in which none has dropped a key of another."""
    result: dict[str, Any] = {}
    for layer in layers:
        _merge(result, layer)
    return result


def _outdated(
    values: Mapping[str, Any], layer: Mapping[str, Any], is_file: bool
) -> Iterator[tuple[str, str]]:
    tables = {
        name: (values[name], new)
        for name, new in layer.items()
        if isinstance(new, dict) and isinstance(values.get(name), dict)
    }
    for name, key, pin in _PINS:
        old, new = tables.get(name, ({}, {}))
        if key in new and (new[key] != old.get(key) or Path(str(new[key])).is_absolute()):
            yield name, pin
    if is_file:
        for name, switch, keys in _SWITCHES:
            old, new = tables.get(name, ({}, {}))
            if switch in new and switch in old and new[switch] != old[switch]:
                yield from ((name, key) for key in keys)
    for key, others in (
        ("scorer", ("keep",)),
        ("keep", ("scorer", "scorer_revision")),
    ):  # Each chooses the draft.
        if key in tables.get("strategy", ({}, {}))[1]:
            yield from (("strategy", other) for other in others)
    if tables.get("prompt", ({}, {}))[1].get("chat_template_kwargs") == {}:
        yield "prompt", "chat_template_kwargs"
    if sources := set(SOURCES).intersection(tables.get("data", ({}, {}))[1]):
        yield from (
            ("data", key) for key in (*SOURCES, *(() if "file" in sources else FileLayout.model_fields))
        )


def _merge(values: dict[str, Any], layer: Mapping[str, Any]) -> None:
    for key, value in layer.items():
        if isinstance(value, dict) and isinstance(values.get(key), dict):
            _merge(values[key], value)
        else:
            values[key] = deepcopy(value)


def dotted_keys(layer: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in layer.items():
        yield from dotted_keys(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]
