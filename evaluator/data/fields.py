"""Finding the usual fields in a row, and reading their values as text."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from evaluator.data.formats.row import Damaged, Row
from evaluator.errors import shorten
from evaluator.lost_backslashes import swallowed_command

# Names in one group mean the same, so two of them in a row are ambiguous. An earlier group wins.
Names = tuple[tuple[str, ...], ...]
ROW_ID: Names = (("row_id",), ("unique_id",), ("id",), ("problem_id",), ("doc_id",), ("index", "idx"))
PROBLEM: Names = (("problem", "question"), ("prompt",))
REFERENCE: Names = (
    (
        "reference",
        "answer",
        "target",
        "gtruth_answer",
        "ground_truth",
        "gold",
        "gold_answer",
        "expected_answer",
    ),
)
SOLUTION: Names = (("solution",),)
SUBJECT: Names = (("subject",), ("type",))
LEVEL: Names = (("level",),)

RETYPE = "Format the column as text, and type it again."
_LEVEL = re.compile(r"(?:level\s*)?(?:([0-9]{1,9})(?:\.0+)?|\?|-|n/?a|nan|none|null|unknown)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def is_among(name: str, *known: Names) -> bool:
    return any(plain_name(name) in group for names in known for group in names)


@lru_cache(maxsize=1024)
def _first_group_among(present: tuple[str, ...], names: Names) -> list[str]:
    groups = ([name for name in present if plain_name(name) in group] for group in names)
    return next(filter(None, groups), [])


def find_field(row: Row, names: Names, remedy: str = "Remove or rename one") -> str | None:
    found = _first_group_among(tuple(row.fields), names)
    if len(found) > 1:
        found = [name for name in found if row.fields[name] not in (None, "")] or found[:1]
        if any(row.fields[name] != row.fields[found[0]] for name in found):
            raise row.error(
                f"{' and '.join(map(repr, found))} differ, and either could be the {names[0][0]}. {remedy}. "
                + fields_found(row.fields)
            )
    return found[0] if found else None


def named_field(row: Row, given: str, setting: str) -> str:
    """Returns the field that a user named, in any letter case. A nested one, `a.b`, is lifted into the row."""
    if given in row.fields:
        return given
    if name := find_field(row, ((plain_name(given),),), f"Spell {setting} as one of them"):
        return name
    value: object = row.fields
    for step in given.split("."):
        if not isinstance(value, dict) or step not in value:
            raise row.error(f"no field {given!r}. Correct {setting}. {fields_found(row.fields)}")
        value = value[step]
    row.fields[given] = value
    return given


def require_field(row: Row, names: Names, remedy: str) -> str:
    name = find_field(row, names, remedy)
    if name is None:
        raise row.error(f"no {names[0][0]} field. {remedy}. {fields_found(row.fields)}")
    return name


def fields_found(names: Iterable[str]) -> str:
    return f"Fields found: {shorten(', '.join(names), 400) or 'none'}."


def text_of(row: Row, name: str | None) -> str | None:
    """Returns the field's value, stripped, or None if it is absent or blank."""
    value = None if name is None else row.fields[name]
    if isinstance(value, str):
        return storable(value).strip() or None
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float) and abs(value) >= 2**53:
        raise row.error(f"{name!r} is {value}, a long number that a float has rounded. Store it as text.")
    if isinstance(value, Damaged):
        raise row.error(f"{name!r} is {value.cause}. {RETYPE}")
    if not isinstance(value, int | float | Decimal):
        raise row.error(f"{name!r} holds a {type(value).__name__}. Make it text or a number.")
    return str(value)


def maths_of(row: Row, name: str | None, *, is_prose: bool = False) -> str | None:
    """Reads as `text_of` does, but refuses lost backslashes. Prose may have stray tabs, as MATH's own does."""
    value = None if name is None else row.fields[name]
    if isinstance(value, str) and (command := swallowed_command(value, is_prose=is_prose)):
        raise row.error(f"in {name!r}, the backslash of {command} was read as an escape. Write it twice.")
    return text_of(row, name)


def is_chat(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(m, dict) and "role" in m for m in value)


def storable(text: str) -> str:
    """JSON can spell half of a surrogate pair, and UTF-8 cannot."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def level_of(row: Row, name: str | None) -> int | None:
    text = text_of(row, name)
    if text is None:
        return None
    found = _LEVEL.fullmatch(text)
    if found is None:
        raise row.error(f"the level is {shorten(text)!r}. Write it as 3, Level 3 or Level ?, or rename it.")
    return int(found[1]) if found[1] else None
