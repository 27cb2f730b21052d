"""The keys that name files. In memory their paths are absolute, and in a file they are relative to it."""

import os
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from evaluator.contract.templates import fill
from evaluator.util.shipped import SHIPPED_SPLITS

HUB_FILE = "hf://"
_SHIPPED = "evaluator:splits/"
_KEYS = (
    "model.id",
    "model.adapter",
    "model.weights",
    "data.split",
    "data.file",
    "prompt.shots_from",
    "strategy.scorer",
    "strategy.reward_model",
)
_MODELS = ("model.id", "strategy.reward_model")


class _ModelFolder(str):
    """The path of a model's folder. It keeps the name as written, in case the model is served."""

    __slots__ = ("written",)
    written: str


def anchored(
    values: Mapping[str, Any], base: Path, otherwise: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Returns the keys with absolute paths. `otherwise` has the path to take where nothing is at the written one."""
    result = deepcopy(dict(values))
    for key, table, name, suffix in _paths(result):
        if name.startswith(_SHIPPED):
            path = SHIPPED_SPLITS / name.removeprefix(_SHIPPED)
        else:
            path = base / os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser raises on an unknown user.
        if otherwise and key in otherwise and not path.exists():
            path = Path(otherwise[key])
        if key in _MODELS and not path.is_dir() and "{" not in name:  # It names a model of a hub or a server.
            continue
        table[key.partition(".")[2]] = absolute = str(path.resolve()) + suffix
        if key == "model.id":
            table["id"] = folder = _ModelFolder(absolute)
            folder.written = name
    return result


def with_variants(values: dict[str, Any], variants: Mapping[str, str]) -> dict[str, Any]:
    """Fills in a model's path in a sweep, such as `outputs/{recipe}-{seed}`, with the variants of those axes."""
    model = values.get("model")
    for key in ("id", "adapter", "weights"):
        if isinstance(model, dict) and isinstance(path := model.get(key), str) and "{" in path:
            model[key] = fill(path, **variants)
            if isinstance(
                path, _ModelFolder
            ):  # Only now can it be told from the name of a hub's or a server's model.
                written = fill(path.written, **variants)
                model[key] = _ModelFolder(model[key])
                model[key].written = written
                model[key] = model[key] if Path(model[key]).is_dir() else written
    return values


def with_served_name(values: dict[str, Any]) -> dict[str, Any]:
    """Gives a served model its name back, if a folder happens to have it. Only all the layers show the engine."""
    model = values.get("model")
    generation = values.get("generation")
    if isinstance(model, dict) and isinstance(folder := model.get("id"), _ModelFolder):
        is_served = isinstance(generation, dict) and generation.get("engine") == "openai"
        return values | {"model": model | {"id": folder.written if is_served else str(folder)}}
    return values


def absolute_paths(values: Mapping[str, Any]) -> dict[str, str]:
    return {key: name for key, _, name, _ in _paths(values) if Path(name).is_absolute()}


def portable(values: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """Returns the keys as a file in the folder should have them, to work wherever the project is copied to."""
    result = deepcopy(dict(values))
    folder = base.resolve()
    for key, table, name, suffix in _paths(result):
        path = Path(name)
        if not path.is_absolute() or (key == "model.id" and "revision" not in table):
            continue
        if key in ("data.split", "prompt.shots_from") and (shipped := _as_shipped(path)):
            name = shipped
        elif path.parts[:2] == folder.parts[:2]:  # What shares only the root will not be copied along.
            name = Path(os.path.relpath(path, folder)).as_posix()
        table[key.partition(".")[2]] = name + suffix
    return result


def _as_shipped(path: Path) -> str | None:
    if path.is_file():
        for shipped in SHIPPED_SPLITS.rglob(path.name):
            if shipped.read_bytes() == path.read_bytes():
                return _SHIPPED + shipped.relative_to(SHIPPED_SPLITS).as_posix()
    return None


def _paths(values: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any], str, str]]:
    """Yields each key that has a path, its table, the path, and the function that follows a scorer's."""
    for key in _KEYS:
        name, leaf = key.split(".")
        table = values.get(name)
        given = table.get(leaf) if isinstance(table, dict) else None
        if not isinstance(table, dict) or not isinstance(given, str) or given.startswith(HUB_FILE):
            continue
        path, colon, function = given.rpartition(":") if key == "strategy.scorer" else (given, "", "")
        if path and path.isprintable():  # Anything else is the schema's to refuse.
            yield key, table, path, colon + function
