"""The options of a multiple-choice problem, and the answer that points to one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from string import ascii_uppercase
from typing import Any

from evaluator.data.formats.row import Row
from evaluator.data.rows import fields
from evaluator.data.rows.cells import unpacked

_LIST = re.compile(r"(?:answer_|mc_|question\.|problem\.)?(?:options|choices)|(?:option|choice)s?_list")
_NUMBERS = re.compile(r"\[\s*-?[0-9.]+(?:,?\s+-?[0-9.]+|,-?[0-9.]+)+\s*\]")
_COLUMN = re.compile(r"(?:option|choice|op|answer)_?[a-j1-9]")
_LETTER_COLUMN = re.compile("[a-j]")
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
_INDEX = re.compile(r"([0-9]{1,2})(?:\.0)?")
_FIRST_INDEX = {"index_from_0": 0, "index_from_1": 1}


@dataclass(frozen=True)
class Choices:
    names: Sequence[str]  # of the fields that hold them
    text: str  # as the problem shows them
    reference: str
    options: Sequence[str] = ()

    def stand_in(self, question: str) -> bool:
        """Returns whether the question already lists them."""
        if self.text in question:
            return True
        # The letters alone may be points or sets, so most of the options must stand there too.
        spelt = _spelling(question)
        is_shown = 2 * sum(_spelling(option) in spelt for option in self.options) >= len(self.options)
        letters = "ABC"[: max(2, self.text.count("\n") + 1)]
        return is_shown and all(_has_label(question, letter) for letter in letters)


def find_choices(
    row: Row, reference: str, answer_is: str | None, remedy: str = "Under [data], set choice_answer"
) -> Choices | None:
    """Returns a row's options, if it has any.

    `answer_is` is the contract's `choice_answer`, and `remedy` says where to set it.
    """
    present = tuple(row.fields)
    for name in fields.matching(present, _LIST):
        value = unpacked(row.fields[name])
        if isinstance(value, str) and _NUMBERS.fullmatch(value.strip()):
            numbers = re.findall(r"[-0-9.]+", value)
            if _LETTER.fullmatch(reference) or reference in map(str, range(len(numbers) + 1)):
                value = numbers
        if isinstance(value, str) and value.strip():
            return Choices([name], fields.storable(value).strip(), reference)
        if len(options := _options(value)) > 1:
            return _listed(row, [name], options, reference, answer_is, remedy)
    names = fields.matching(present, _COLUMN)
    # Columns a, b and c may as well hold a problem's numbers.
    if len(names) < 2 and (_LETTER.fullmatch(reference) or set("ABCD") <= set(present)):
        names = fields.matching(present, _LETTER_COLUMN)
    texts = (fields.text_of(row, name) for name in sorted(names, key=fields.plain_name))
    options = {letter: text for letter, text in zip(ascii_uppercase, texts, strict=False) if text}
    return _listed(row, names, options, reference, answer_is, remedy) if len(options) > 1 else None


def _options(value: Any) -> dict[str, str]:
    """Returns each option's text by its label, from any of the usual shapes."""
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        value = dict(zip(value.get("label") or ascii_uppercase, value["text"], strict=False))
    elif isinstance(value, list) and all(
        isinstance(each, dict) and {"label", "text"} <= each.keys() for each in value
    ):
        value = {each["label"]: each["text"] for each in value}
    elif isinstance(value, list):
        value = dict(zip(ascii_uppercase, value, strict=False))
    if not isinstance(value, dict) or any(len(str(label)) > 1 for label in value):
        return {}
    return {
        str(label).upper(): fields.storable(str(text)).strip()
        for label, text in value.items()
        if isinstance(text, str | int | float | Decimal)
    }


def _listed(
    row: Row,
    names: Sequence[str],
    options: dict[str, str],
    reference: str,
    answer_is: str | None,
    remedy: str,
) -> Choices:
    labels = list(options)
    index = _INDEX.fullmatch(reference)
    if answer_is in _FIRST_INDEX:
        position = int(index[1]) - _FIRST_INDEX[answer_is] if index else -1
        if not 0 <= position < len(options):
            raise row.error(
                f"the answer {reference!r} is no {answer_is} of {len(options)} options. Correct choice_answer."
            )
        reference = labels[position]
    elif answer_is is None and index and int(index[1]) <= len(options) and reference not in labels:
        raise row.error(
            f"the answer {reference} may be an index into {names[0]!r}. {remedy} to "
            '"index_from_0", "index_from_1" or "value".'
        )
    letter = _LETTER.fullmatch(reference)
    is_label = answer_is != "value" and (letter[1].upper() if letter else reference) in labels
    if all(_has_label(text[:4], label) for label, text in options.items()):
        lines = list(options.values())
    else:  # Where the answer is a value, labels would invite an answer that cannot match it.
        lines = [f"({label}) {text}" if is_label else f"• {text}" for label, text in options.items()]
    return Choices(names, "\n".join(lines), reference, list(options.values()))


def _spelling(text: str) -> str:
    """Returns the letters and digits that stay the same however an option is typeset."""
    return re.sub(r"^\(?[A-Ja-j][.:)]|\\[A-Za-z]+|[\W_]", "", text)


def _has_label(text: str, label: str) -> bool:
    return (
        re.search(
            rf"(?i:(?:^|[\s${{]|(?<!\b[a-z])\(){re.escape(label)}\))|(?:^|\s){re.escape(label)}[.:]\s", text
        )
        is not None
    )
