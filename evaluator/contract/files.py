"""Reading a contract's file, and those that it extends."""

import logging
import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evaluator.contract.layers import laid_over
from evaluator.contract.paths import anchored
from evaluator.contract.sweeps import require_axes
from evaluator.errors import InputError, first_line, listed
from evaluator.util.shipped import SHIPPED_CONTRACTS
from evaluator.util.text_encoding import encoding_of

log = logging.getLogger(__name__)


def contract_file(contract: str | os.PathLike[str]) -> Path:
    """Takes a file, or a name that is sought in the working folder, in contracts/, and among the shipped."""
    given = Path(contract)
    if given.is_file() or len(given.parts) != 1:
        return given
    name = given.name.removesuffix(".toml")
    for files in (
        Path().glob("*.toml"),
        *(folder.rglob("*.toml") for folder in (Path("contracts"), SHIPPED_CONTRACTS)),
    ):
        paths = sorted(files)
        found = [path for path in paths if path.stem == name] or [
            path for path in paths if _name_in(path) == name
        ]
        if len(found) > 1:
            raise InputError(f"{listed(list(map(str, found)))} are all named {name}. Give one's path.")
        if found:
            log.info("%s is %s", name, found[0])
            return found[0]
    return given


def _name_in(path: Path) -> object:
    with suppress(InputError):
        return read_toml(path).get("name")
    return None


def read_values(path: Path) -> dict[str, Any]:
    """Returns the keys of a contract and of all that it extends, with absolute paths."""
    values: dict[str, Any] = {}
    for file, own in reversed(list(lineage(path))):
        layer = anchored(own, file.parent)
        layer.pop("extends", None)
        if "sweep" in layer:
            layer["sweep"] = {
                axis: {variant: anchored(keys, file.parent) for variant, keys in variants.items()}
                for axis, variants in require_axes(layer["sweep"], str(file)).items()
            }
            for axis, variants in values.get("sweep", {}).items():
                for variant, keys in variants.items():
                    variants[variant] = laid_over(keys, layer["sweep"].get(axis, {}).get(variant, {}))
        values = laid_over(values, layer)
    return values


def lineage(path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields a contract's file with its own keys, and then the one that it extends, and so on."""
    seen: list[Path] = []
    while True:
        seen.append(path)
        values = read_toml(path)
        parent = values.get("extends")
        yield path, values
        if parent is None:
            return
        found = path.parent / os.path.expanduser(str(parent))  # noqa: PTH111 - Path's raises on an unknown user.
        if not isinstance(parent, str) or not found.is_file():
            raise InputError(
                f"{path}: extends is {parent!r}, and there is no such file. Give one, relative to this."
            )
        if any(map(found.samefile, seen)):
            cycle = " -> ".join(each.name for each in (*seen, found))
            raise InputError(f"{seen[0]}: extends goes round in a cycle ({cycle}). Remove one of them.")
        path = found


def read_toml(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}. Check the path; `evaluator init` writes the shipped ones."
        ) from error
    try:
        # tomllib reads CRLF as LF, inside strings too.
        return tomllib.loads(raw.decode(encoding_of(raw, path)))
    except (ValueError, RecursionError) as error:
        hint = "Put text that has backslashes in single quotes." if "\\" in str(error) else "Correct it."
        raise InputError(f"{path} is not valid TOML: {first_line(error)}. {hint}") from error
