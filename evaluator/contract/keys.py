"""The schema's keys by their dotted names, and its complaints in a user's words."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from evaluator.contract.schema import Contract
from evaluator.errors import InputError, nearest, shorten
from evaluator.util.section import Section

SectionT = TypeVar("SectionT", bound=Section)


def _annotations(table: type[Section], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, field in table.model_fields.items():
        found[prefix + name] = field.annotation
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                found |= _annotations(kind, f"{prefix}{name}.")
    return found


KEYS = _annotations(Contract)
_SCORING_OF_FORMAT_1 = {"box": "last", "thinking_tags": ["<think>", "</think>"]}  # when it had no such keys
_OF_FILES = ("extends", "sweep")  # These are gone by the time that the schema sees a contract.


def with_defaults(contract: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored contract with the keys that later releases added, at the values that it ran under."""
    contract = {**contract, "scoring": {**_SCORING_OF_FORMAT_1, **contract["scoring"]}}
    filled = dict(contract)
    for name, field in Contract.model_fields.items():
        if name in contract and isinstance(table := field.annotation, type) and issubclass(table, Section):
            defaults = {
                key: each.default for key, each in table.model_fields.items() if not each.is_required()
            }
            filled[name] = {key: value for key, value in defaults.items() if value is not None} | contract[
                name
            ]
    return filled


def takes_list(key: str) -> bool:
    return "list[" in str(KEYS[key])


def takes_text(key: str) -> bool:
    def is_text(annotation: object) -> bool:
        if get_origin(annotation) in (list, dict):
            return False
        return annotation is str or isinstance(annotation, str) or any(map(is_text, get_args(annotation)))

    return is_text(KEYS[key])


def unknown_key(key: str, schema: type[Section] = Contract) -> str:
    keys = _annotations(schema)
    table, _, leaf = key.rpartition(".")
    by_leaf = {known.rpartition(".")[2]: known for known in keys}
    siblings = {known.rpartition(".")[2]: known for known in keys if known.rpartition(".")[0] == table}
    if schema is Contract and not table:
        if key in _OF_FILES:
            return f"{key} belongs in a contract's file. Write it there."
        siblings |= {name: name for name in _OF_FILES}
    guess = leaf if leaf in by_leaf else nearest(leaf, siblings) or nearest(leaf, by_leaf)
    if guess:
        return f"unknown key {key}. Did you mean {(by_leaf | siblings)[guess]}?"
    return f"unknown key {key}. The keys there are: {', '.join(siblings or schema.model_fields)}."


def validate(table: type[SectionT], values: Mapping[str, Any], where: str) -> SectionT:
    try:
        return table.model_validate(values)
    except ValidationError as error:
        # A newer format explains every other complaint, and a misspelt key explains a missing one.
        first = min(
            error.errors(),
            key=lambda e: (
                e["loc"] != ("format_version",) or e["type"] == "missing",
                e["type"] != "extra_forbidden",
            ),
        )
        raise InputError(f"{where}: {_describe(first, table)}") from None


def _describe(error: ErrorDetails, schema: type[Section]) -> str:
    # The place of an error also has indexes, and the alternative of a union that was tried.
    is_extra = error["type"] == "extra_forbidden"
    key = ".".join(
        part for part in error["loc"] if isinstance(part, str) and (is_extra or part.isidentifier())
    )
    match error["type"]:
        case "extra_forbidden":
            return unknown_key(key, schema)
        case "missing":
            return f"{key} is missing. Add it."
        case "value_error":
            return f"{key}: {error['ctx']['error']}.".removeprefix(": ")
        case "model_type":
            return f"{key} should be a table, written [{key}]."
    wanted = error["msg"].partition(" ")[2].replace("a valid ", "of type ")
    return f"{key} {wanted}, not {shorten(repr(error['input']))}."
