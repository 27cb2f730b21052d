"""Turning typed results into the JSON that commands print."""

from collections.abc import Mapping
from dataclasses import field, fields, is_dataclass
from math import isnan
from pathlib import Path
from typing import Any


def inline(kind: type) -> Any:
    """Declares a field whose own fields stand in its place. If it is None, they are all null."""
    return field(metadata={"inline": kind})


def optional() -> Any:
    """Declares a field that is left out when it is None."""
    return field(default=None, metadata={"optional": True})


def unlisted() -> Any:
    """Declares a field that is no part of the JSON."""
    return field(repr=False, compare=False, metadata={"unlisted": True})


def as_json(value: object) -> Any:
    """Returns a typed result as plain JSON values.

    A NaN, or an interval of them, becomes null. A field named `from_` becomes the key `from`.
    """
    if is_dataclass(value):
        document: dict[str, Any] = {}
        for each in (each for each in fields(value) if not each.metadata.get("unlisted")):
            part = as_json(getattr(value, each.name))
            if kind := each.metadata.get("inline"):
                document |= dict.fromkeys(inner.name for inner in fields(kind)) if part is None else part
            elif part is not None or not each.metadata.get("optional"):
                document[each.name.removesuffix("_")] = part
        return document
    if isinstance(value, Mapping):
        return {str(key): as_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return None if value and _is_nan(value[0]) else list(map(as_json, value))
    return str(value) if isinstance(value, Path) else None if _is_nan(value) else value


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and isnan(value)
