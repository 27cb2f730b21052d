"""The plain names of a row's fields, and their values as text."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from evaluator.data.formats.row import Damaged, Row
from evaluator.data.rows.field_paths import MISSING, paths_in, value_at
from evaluator.data.rows.names import is_answer, is_gold
from evaluator.errors import InputError, shorten
from evaluator.scoring.judging.judge import verify
from evaluator.scoring.judging.references import marked_answer
from evaluator.util.lost_backslashes import swallowed_command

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
# It may as well be a verdict or a topic, so it counts only where there is no other reference.
LABEL: Names = (("label", "labels"), ("answers",))
SOLUTION: Names = (("solution",),)
SUBJECT: Names = (("subject",), ("type",))
LEVEL: Names = (("level",),)
USUAL: dict[str, Names] = {
    "id": ROW_ID,
    "problem": PROBLEM,
    "reference": REFERENCE,
    "label": LABEL,
    "solution": SOLUTION,
    "subject": SUBJECT,
    "level": LEVEL,
    "prompt": (("input",), ("query",), ("messages",)),
    "sample": (("sample", "sample_index"),),
    "model": (("model",), ("model_name",), ("model_id",)),
    "any_step": (("global_step",), ("checkpoint_step",), ("step",)),
    "thought": (("reasoning_content",), ("message_thinking",), ("reasoning",), ("thinking",)),
    "finish_reason": (("finish_reason",), ("finish_reasons",), ("stop_reason",)),
    "input_tokens": (("input_tokens", "prompt_tokens"), ("num_input_tokens", "num_prompt_tokens")),
    "output_tokens": (("output_tokens", "completion_tokens"), ("num_generated_tokens", "num_output_tokens")),
}

RETYPE = "Format the column as text, and type it again."
_LEVEL = re.compile(r"(?:level\s*)?(?:([0-9]{1,9})(?:\.0+)?|\?|-|n/?a|nan|none|null|unknown)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def is_among(name: str, *known: Names) -> bool:
    return any(plain_name(name) in group for names in known for group in names)


@lru_cache(maxsize=1024)
def names_among(present: tuple[str, ...], names: Names) -> list[str]:
    groups = ([name for name in present if plain_name(name) in group] for group in names)
    return next(filter(None, groups), [])


@lru_cache(maxsize=1024)
def matching(present: tuple[str, ...], pattern: re.Pattern[str]) -> tuple[str, ...]:
    return tuple(name for name in present if pattern.fullmatch(plain_name(name)))


class Ambiguous(InputError):
    def __init__(self, row: Row, finding: str) -> None:
        super().__init__(f"{row.error(finding)} {fields_found(row.fields)}")
        self.finding = finding


def find_field(row: Row, names: Names, setting: str | None = None) -> str | None:
    """Returns the field that has one of the names. `setting` is the key or flag with which a user can choose."""
    found = names_among(tuple(row.fields), names) if names else ()
    if len(found) > 1:
        found = [name for name in found if row.fields[name] not in (None, "")] or found[:1]
        is_reference = all(is_gold(name) or is_answer(name.rpartition(".")[2]) for name in found)
        if not all(_say_the_same(row.fields[name], row.fields[found[0]], is_reference) for name in found):
            remedy = f"Name one with {setting}" if setting else "Remove or rename one"
            raise Ambiguous(
                row, f"{' and '.join(map(repr, found))} differ, and either could be meant. {remedy}."
            )
    return found[0] if found else None


def _say_the_same(one: Any, other: Any, is_reference: bool) -> bool:
    """Returns whether two fields hold the same.

    A list of one is its item, and a worked reference is its answer.
    """
    one, other = (
        value[0] if isinstance(value, list) and len(value) == 1 else value for value in (one, other)
    )
    if one == other or not all(isinstance(value, str | int | float) for value in (one, other)):
        return bool(one == other)
    first, second = (marked_answer(str(value)) or str(value) for value in (one, other))
    return is_reference and bool(verify(first, second))


def unnest_question(row: Row) -> None:
    """Makes fields of the parts of a nested question, as ARC has them: {"question": {"stem": ..., "choices": ...}}."""
    for name in names_among(tuple(row.fields), PROBLEM):
        if isinstance(parts := row.fields[name], dict):
            row.fields |= {f"{name}.{key}": value for key, value in parts.items()}
            row.fields[name] = parts.get("stem", parts)


def named_field(row: Row, given: str, setting: str) -> str:
    """Returns the field that a user named, in any letter case, or by its position in a table."""
    if given in row.fields:
        return given
    if name := find_field(row, ((plain_name(given),),), f"{setting}, spelt as it is"):
        return name
    if row.sheet is not None and is_position(given):
        if int(given) >= len(row.sheet.header):
            raise row.error(
                f"no column {given}: there are {len(row.sheet.header)}, counted from 0. Correct {setting}."
            )
        return row.sheet.header[int(given)] or named_field(row, "unnamed", setting)
    if lifted(row, given):
        return given
    raise row.fault("no_field", f"no field {given!r}. Correct {setting}. {fields_found(row.fields)}")


def is_position(name: str) -> bool:
    return name.isdecimal() and len(name) <= 3


def lifted(row: Row, path: str) -> str | None:
    """Makes a nested value a field of the row, and returns its name if there is one."""
    if path in row.fields:
        return path
    if (value := value_at(row.fields, path)) is MISSING:
        return None
    row.fields[path] = value
    return path


def fields_found(fields: Mapping[str, Any]) -> str:
    paths = sorted(dict.fromkeys(paths_in(dict(fields))), key=lambda path: "." in path)
    return f"Fields found: {shorten(', '.join(paths), 600) or 'none'}."


def text_of(row: Row, name: str | None) -> str | None:
    """Returns the field's value, stripped, or None if it is absent or blank. A list of one is its item."""
    value = None if name is None else only_item(row.fields[name])
    if isinstance(value, str):
        return storable(value).strip() or None
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float) and abs(value) >= 2**53:
        raise row.fault(
            "damaged", f"{name!r} is {value}, a long number that a float has rounded. Store it as text."
        )
    if isinstance(value, Damaged):
        raise row.fault("damaged", f"{name!r} is {value.cause}. {RETYPE}")
    if isinstance(value, list):
        raise row.fault(
            "unreadable",
            f"{name!r} is a list. Make it one text, or name one item, as {name}.0.",
        )
    if not isinstance(value, int | float | Decimal):
        found = f" {fields_found({str(name): value})}" if isinstance(value, dict) else ""
        raise row.fault(
            "unreadable", f"{name!r} holds a {type(value).__name__}. Make it text or a number.{found}"
        )
    return str(value)


def only_item(value: Any) -> Any:
    """Returns the item of a list that has one, however often, and any other value as it is."""
    while isinstance(value, list) and all(item == value[0] for item in value[1:]):
        value = value[0] if value else None
    return value


def lost_backslash(name: str | None, value: object, *, is_prose: bool) -> str | None:
    """Returns what to say of a value that has lost a backslash. Prose may have stray tabs, as MATH's own does."""
    if isinstance(text := only_item(value), str) and (command := swallowed_command(text, is_prose=is_prose)):
        return f"in {name!r}, the backslash of {command} was read as an escape. Write it twice."
    return None


def is_chat(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(m, dict) and "role" in m for m in value)


def storable(text: str) -> str:
    """Replaces halves of surrogate pairs, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def level_of(row: Row, name: str | None) -> int | None:
    text = text_of(row, name)
    if text is None:
        return None
    found = _LEVEL.fullmatch(text)
    if found is None:
        raise row.error(f"the level is {shorten(text)!r}. Write it as 3, Level 3 or Level ?, or rename it.")
    return int(found[1]) if found[1] else None
