"""`--set key=value`."""

import tomllib
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from evaluator.contract.keys import KEYS, takes_list, takes_text, unknown_key
from evaluator.errors import InputError, shorten

_TEMPLATE_VARIABLE = "prompt.chat_template_kwargs."
_REPLACES = {"data.file": "split", "data.split": "file"}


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


def apply_overrides(values: dict[str, Any], overrides: Mapping[str, object]) -> None:
    for key, value in overrides.items():
        _require_known(key)
        *names, leaf = key.split(".")
        table = values
        for name in names:
            table = table.setdefault(name, {}) if isinstance(table, dict) else table
        if isinstance(table, dict):  # Anything else is the schema's to refuse.
            table[leaf] = deepcopy(value)
            if key in _REPLACES:
                table.pop(_REPLACES[key], None)


def _require_known(key: str) -> None:
    if key.startswith(_TEMPLATE_VARIABLE):
        return
    if key not in KEYS:
        raise InputError(f"--set: {unknown_key(key)}")
    if inner := [known for known in KEYS if known.startswith(f"{key}.")]:
        raise InputError(f"--set: {key} is a table. Set one of its keys, such as {inner[0]}.")


def _read_value(key: str, text: str) -> object:
    if key.startswith(_TEMPLATE_VARIABLE) and text.lower() in ("true", "false"):
        return text.lower() == "true"  # To a template, the text False would be true.
    try:
        document = tomllib.loads(f"value = {text}")
    except (ValueError, RecursionError):
        return text
    value = document["value"]
    if key not in KEYS:
        return value if len(document) == 1 else text
    fits = isinstance(value, str) or (isinstance(value, list) and takes_list(key))
    if len(document) > 1 or (takes_text(key) and not fits):
        return text
    return value
