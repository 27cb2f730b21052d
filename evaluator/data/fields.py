"""Finding the usual fields in a row, and reading their values as text."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from evaluator.damage import swallowed_command
from evaluator.data.records import Record
from evaluator.errors import shorten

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
SUBJECT: Names = (("subject",), ("type",))
LEVEL: Names = (("level",),)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def is_among(name: str, *known: Names) -> bool:
    return any(plain_name(name) in group for names in known for group in names)


def find_field(record: Record, names: Names, remedy: str = "Remove or rename one") -> str | None:
    for group in names:
        found = [name for name in record.fields if plain_name(name) in group]
        filled = [name for name in found if record.fields[name] is not None]
        if any(record.fields[name] != record.fields[filled[0]] for name in filled):
            raise record.error(
                f"{' and '.join(map(repr, filled))} differ, and either could be the {names[0][0]}. {remedy}. "
                + fields_found(record.fields)
            )
        if found:
            return (filled or found)[0]
    return None


def require_field(record: Record, names: Names, remedy: str) -> str:
    name = find_field(record, names, remedy)
    if name is None:
        raise record.error(f"no {names[0][0]} field. {remedy}. {fields_found(record.fields)}")
    return name


def fields_found(names: Iterable[str]) -> str:
    return f"Fields found: {shorten(', '.join(names), 400) or 'none'}."


def text_of(record: Record, name: str | None) -> str | None:
    """The field's value, stripped; None if it is absent or blank."""
    value = None if name is None else record.fields[name]
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if not isinstance(value, str | int | float | Decimal):
        raise record.error(f"{name!r} holds a {type(value).__name__}. Make it text or a number.")
    return storable(str(value)).strip() or None


def maths_of(record: Record, name: str | None, *, is_prose: bool = False) -> str | None:
    """As `text_of`, but refuses lost backslashes. Prose may have stray tabs, as MATH's own does."""
    value = None if name is None else record.fields[name]
    if isinstance(value, str) and (command := swallowed_command(value, only_certain=is_prose)):
        raise record.error(f"in {name!r}, the backslash of {command} was read as an escape. Write it twice.")
    return text_of(record, name)


def storable(text: str) -> str:
    """JSON can spell half of a surrogate pair, and UTF-8 cannot."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def level_of(record: Record) -> int | None:
    text = text_of(record, find_field(record, LEVEL))
    if text is None:
        return None
    found = re.fullmatch(r"(?:level\s*)?(?:([0-9]{1,9})(?:\.0+)?|\?)", text, re.IGNORECASE)
    if found is None:
        raise record.error(
            f"the level is {shorten(text)!r}. Write it as 3, Level 3 or Level ?, or rename it."
        )
    return int(found[1]) if found[1] else None


def final_answer(reference: str) -> str:
    """GSM8K's references are worked solutions that end in `#### 18`, or in a line `A: 18`."""
    return re.split(r"####|\nA:", reference)[-1].strip()
