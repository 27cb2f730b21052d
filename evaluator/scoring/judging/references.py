"""The answer in a reference, which may be a worked solution. Files, rewards and `verify` all read it here."""

import re
from collections.abc import Sequence
from functools import lru_cache

from evaluator.scoring.extraction.boxes import find_boxes
from evaluator.scoring.judging.answer_lists import listed_pairs
from evaluator.scoring.prose.announced import announced_answer
from evaluator.util.lost_backslashes import with_backslashes
from evaluator.verifier import Answer
from evaluator.verifier.verdict import reference_fault

Reference = Answer | Sequence[Answer]

_WORD = re.compile(r"(?<![\\a-zA-Z])(?!and\b|or\b)[a-zA-Z]{2,} ")
_ANNOUNCES = re.compile("answer|答案", re.IGNORECASE)
_SECOND_SPELLING = re.compile(r"(?<=[\d}]) ?\\# ?\\#.*")
_SPLIT_DECIMAL = re.compile(r"\A(0)\. (?=\d)")
_END_MARK = re.compile(r"####|\nA:")  # GSM8K's


def marked_answer(text: str, *, is_solution: bool = False) -> str | None:
    """Returns what a text marks as its answer, by a box or by `####`, or None if it marks nothing."""
    boxes = [box for box in find_boxes(text) if box.is_usable(text)]
    *working, ending = _END_MARK.split(text)
    if working and "\n" not in ending.strip() and not (boxes and boxes[-1].start >= len(text) - len(ending)):
        return ending.strip()
    # Several boxes and no words are one answer, such as two roots.
    if boxes and (is_solution or len(boxes) == 1 or _WORD.search(text)):
        return boxes[-1].content(text)
    stated = announced_answer(text) if is_solution else None
    return stated.answer if stated else None


@lru_cache(maxsize=4096)
def stated_reference(reference: str) -> str:
    """Returns the answer that a reference announces, as in "... so the answer is 12", or else all of it.

    Damage that leaves no doubt is repaired: a backslash that became an escape, or a lost final brace.
    """
    if reference.isdecimal():
        return reference
    reference = with_backslashes(reference)
    if (
        reference.endswith("}")
        and reference.count("{") - reference.count("}") == 1
        and reference_fault(reference)
    ):
        reference += "}"
    # Gaokao's sheets part two spellings of one value with ##, and may have a space after a decimal point.
    reference = _SECOND_SPELLING.sub("", _SPLIT_DECIMAL.sub(r"\1.", reference))
    stated = announced_answer(reference) if _ANNOUNCES.search(reference) else None
    return stated.answer if stated else reference


def answer_of(reference: Reference, *, is_solution: bool = False) -> Answer:
    """Returns the answer in a reference that was given in Python. A list or an array must have one item."""
    value = reference.tolist() if hasattr(reference, "tolist") else reference
    if isinstance(value, list | tuple):
        if len(set(map(str, value))) != 1:
            raise TypeError(
                f"a reference is one answer, not a list of {len(value)}. Join its parts, or choose one."
            )
        return answer_of(value[0], is_solution=is_solution)
    if isinstance(value, str) and not listed_pairs(value, ""):
        marked = marked_answer(value.strip(), is_solution=is_solution)
        return stated_reference(value) if marked is None else marked
    return value  # type: ignore[return-value]


def unreadable(reference: Answer) -> str:
    """Returns why no answer but the same text can match a reference, or "" if one can."""
    texts = [text for text, _ in listed_pairs(str(reference), "")]
    if isinstance(reference, str):
        return min(reference_fault(stated_reference(text)) for text in texts or [reference])
    return reference_fault(reference)
