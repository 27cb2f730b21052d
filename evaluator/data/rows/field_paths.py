"""Field paths, such as `choices.0.message.content`."""

from collections.abc import Iterator
from typing import Any

MISSING: Any = object()
_DEEPEST_LISTED = 6


def value_at(value: Any, path: str) -> Any:
    """Returns the value, or MISSING. In a list, a number is an index, `*` is every item, and `#` is its length."""
    steps = path.split(".")
    for index, step in enumerate(steps):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif not isinstance(value, list):
            return MISSING
        elif step == "#":
            value = len(value)
        elif step == "*":
            rest = ".".join(steps[index + 1 :])
            items = [value_at(item, rest) for item in value] if rest else value
            if all(item is MISSING for item in items):
                return MISSING
            return [None if item is MISSING else item for item in items]
        elif step.removeprefix("-").isdecimal() and len(step) < 10 and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            return MISSING
    return value


def paths_in(value: Any, prefix: str = "") -> Iterator[str]:
    """Yields the path of each value that has no fields of its own. A list's first item stands for all."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield from paths_in(value[0], f"{prefix}0.")
    elif isinstance(value, dict) and value and prefix.count(".") < _DEEPEST_LISTED:
        for name, inner in value.items():
            yield from paths_in(inner, f"{prefix}{name}.")
    elif prefix:
        yield prefix[:-1]
