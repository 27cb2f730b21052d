"""The whole text of a problem, which a file may spread over a body, a question, options or messages."""

import re
from collections.abc import Callable, Sequence

from evaluator.data.formats.row import Row
from evaluator.data.rows import fields
from evaluator.data.rows.cells import unpacked
from evaluator.data.rows.choices import Choices
from evaluator.util.chats import content_text, is_parts

BODY: fields.Names = (("body",),)
_SYSTEM: fields.Names = (("system", "system_prompt", "system_message"),)
# These may belong to the problem, or only describe it.
_UNSURE = re.compile(
    r"(?:(?:question|problem)[._])?(?:context|passage|paragraph|story|table|premise|image|figure|diagram|scenario"
    r"|background|candidate|input|pre_text|post_text)s?(?:_?[0-9]|_text|_list)?|stem"
)


def message_text(row: Row, name: str) -> tuple[str, str]:
    """Returns a field's text, and the system message of its chat or else of its row."""
    messages = unpacked(row.fields[name])
    if not fields.is_chat(messages):
        text = fields.text_of(row, name) or ""
        beside = (row.fields[other] for other in fields.names_among(tuple(row.fields), _SYSTEM))
        system = next((each for each in beside if isinstance(each, str) and _adds_to(text, each)), "")
        return text, fields.storable(system).strip()
    asked = [message.get("content") for message in messages if message["role"] == "user"]
    if len(asked) != 1:
        raise row.fault(
            "unreadable",
            f"{name!r} has {len(asked)} user messages. Give it one, "
            f"or name one with problem_field, as {name}.-1.content.",
        )
    if is_parts(asked[0]) and any("text" not in (part.get("type") or "text") for part in asked[0]):
        raise row.fault("unreadable", f"{name!r} has more than text, which a model would not get.")
    told = [content_text(each.get("content")) for each in messages if each["role"] in ("system", "developer")]
    question = fields.text_of(Row(row.path, row.place, {name: content_text(asked[0])}), name)
    return question or "", fields.storable("\n".join(filter(None, told))).strip()


def joined(row: Row, names: Sequence[str], choices: Choices | None) -> str:
    """Returns exactly the fields that a user listed, each on a line of its own."""
    texts = (
        choices.text if choices and name in choices.names else message_text(row, name)[0] for name in names
    )
    return "\n".join(dict.fromkeys(filter(None, texts)))


def whole_problem(
    row: Row, name: str, choices: Choices | None, *, adds_parts: bool, warn: Callable[[str], None]
) -> str:
    """Returns the field's text with the parts that belong to it. Without `adds_parts`, it refuses them."""
    question, system = message_text(row, name)
    if not question:
        return ""
    body_field = fields.find_field(row, BODY)
    # The body of a batch's request is a table, and no part of a problem.
    has_body = body_field and body_field != name and not isinstance(row.fields[body_field], dict)
    body = fields.text_of(row, body_field) or "" if has_body else ""
    unsure = [other for other in unsure_parts(row, question) if other != name]
    body = _new_body(body, question)
    if unsure and adds_parts:
        raise row.error(
            f"{unsure[0]!r} may be part of the problem. Under [data], set problem_field to "
            f'["{unsure[0]}", "{name}"] to join it, or to ["{name}"] to leave it out.'
        )
    if not adds_parts:
        if left_out := [*unsure, *filter(None, [body and body_field, system and "the system message"])]:
            raise row.error(
                f"{left_out[0]} would be left out of the problem. Under [data], give problem_field as a list of "
                f'all that belongs to it, or as ["{name}"] for that alone.'
            )
    elif system:
        warn(
            "the system message is kept at the start of the problem. To leave it out, "
            f'set problem_field to ["{name}"] under [data].'
        )
    return (f"{system}\n\n" if system else "") + with_parts(body, question, choices)


def with_parts(body: str, question: str, choices: Choices | None) -> str:
    """Returns the question between its body and its options, unless it has them already."""
    options = choices.text if choices and not choices.stand_in(question) else ""
    return "\n".join(filter(None, (_new_body(body, question), question, options)))


def unsure_parts(row: Row, question: str) -> list[str]:
    """Returns the fields that may belong to the problem, and that say more than the question."""
    names = fields.matching(tuple(row.fields), _UNSURE)
    # An input that holds the question is its whole prompt.
    is_prompt = {name: "input" in name.lower() and _holds(row.fields[name], question) for name in names}
    return [name for name in names if _adds_to(question, row.fields[name]) and not is_prompt[name]]


def _holds(value: object, question: str) -> bool:
    messages = value if isinstance(value, list) and fields.is_chat(value) else [{"content": value}]
    return any(question in str(content_text(each.get("content"))) for each in messages)


def _new_body(body: str, question: str) -> str:
    return "" if body in question or question in body else body


def _adds_to(question: str, value: object) -> bool:
    if isinstance(value, str):
        return value.strip().lower() not in ("none", "null", "nan", "n/a") and value.strip() not in question
    return isinstance(value, list | dict | bytes) and bool(value)
