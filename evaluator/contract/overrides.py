"""`--set key=value`."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from evaluator.contract.keys import KEYS, takes_list, takes_text, unknown_key
from evaluator.contract.layers import laid_over
from evaluator.contract.paths import anchored, with_served_name
from evaluator.contract.schema import SOURCES
from evaluator.errors import InputError, shorten

_IN_OPEN_TABLES = ("prompt.chat_template_kwargs.", "generation.request.")  # These take any key.


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    overrides: dict[str, object] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        key = key.strip()
        if not equals:
            raise InputError(f"--set {shorten(assignment)}: write KEY=VALUE, as in data.subset=8.")
        _require_known(key)
        overrides.pop(key, None)  # The last word wins, also between keys that replace each other.
        overrides[key] = _read_value(key, text)
    return overrides


def plain_overrides(overrides: Mapping[str, object] | None) -> dict[str, object]:
    """Returns what was given in Python, with each path as text."""
    return {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in (overrides or {}).items()
    }


def with_overrides(values: Mapping[str, Any], overrides: Mapping[str, object]) -> dict[str, Any]:
    layer: dict[str, Any] = {}
    for key, value in overrides.items():
        _require_known(key)
        *names, leaf = key.split(".")
        table = layer
        for name in names:
            table = table.setdefault(name, {}) if isinstance(table, dict) else table
        if names == ["data"] and leaf in SOURCES:  # The last of them wins.
            table = layer["data"] = {other: kept for other, kept in table.items() if other not in SOURCES}
        if isinstance(table, dict):  # Anything else is the schema's to refuse.
            table[leaf] = value
    return with_served_name(laid_over(values, anchored(layer, Path.cwd()), is_file=False))


def _require_known(key: str) -> None:
    if key.startswith(_IN_OPEN_TABLES):
        return
    if key not in KEYS:
        raise InputError(f"--set: {unknown_key(key)}")
    if inner := [known for known in KEYS if known.startswith(f"{key}.")]:
        raise InputError(f"--set: {key} is a table. Set one of its keys, such as {inner[0]}.")


def _read_value(key: str, text: str) -> object:
    if key.startswith(_IN_OPEN_TABLES) and text.lower() in ("true", "false"):
        return text.lower() == "true"  # To a template, the text False would be true.
    try:
        document = tomllib.loads(f"value = {text}")
    except (ValueError, RecursionError):
        return text
    value = document["value"]
    if key not in KEYS:
        return value if len(document) == 1 else text
    fits = isinstance(value, str) or (isinstance(value, list) and takes_list(key))
    fits = fits or (isinstance(value, int | float) and float in get_args(KEYS[key]))
    if len(document) > 1 or (takes_text(key) and not fits):
        return text
    return value
