"""One verdict on two answers."""

import numbers
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

from evaluator.errors import shorten
from evaluator.scoring.verifier.equivalence import Comparison, is_sentence
from evaluator.scoring.verifier.layout import straighten
from evaluator.scoring.verifier.limits import MAX_CHARACTERS, Budget, OutOfWork, OverLimit, Unsupported
from evaluator.scoring.verifier.parser import parse
from evaluator.scoring.verifier.reading import read_value
from evaluator.scoring.verifier.tokens import tokenize
from evaluator.scoring.verifier.tree import ZERO
from evaluator.scoring.verifier.values import Scalar, Value
from evaluator.scoring.verifier.words import classify

Answer = str | int | float | Decimal | Fraction

_LONGEST_CACHED = 200
_SIDES = ("reference", "candidate")


@dataclass(frozen=True)
class Verdict:
    """`method` names the rule that decided. `detail` says what could not be read or settled."""

    status: Literal["equivalent", "different", "unsupported"]
    method: str
    detail: str | None = None

    def __bool__(self) -> bool:
        return self.status == "equivalent"


class Reading(NamedTuple):
    value: Value | None
    spelling: tuple[str, ...] = ()
    method: str = ""
    fault: str = ""


def verify(reference: Answer, candidate: Answer) -> Verdict:
    """Compares two final answers. Swapping them never changes the status, and no text makes it raise."""
    texts = _as_text(reference), _as_text(candidate)
    readings = read(texts[0]), read(texts[1])
    # A fixed order, so that even running out of work is symmetric.
    left, right = (reading.value for reading in (readings if texts[0] <= texts[1] else readings[::-1]))
    if left is None or right is None:
        if readings[0].spelling and readings[0].spelling == readings[1].spelling:
            return Verdict("equivalent", "same_text")
        unread = [(side, reading) for side, reading in zip(_SIDES, readings, strict=True) if reading.fault]
        detail = "; ".join(f"{side}: {reading.fault}" for side, reading in unread)
        return Verdict("unsupported", min(reading.method for _, reading in unread), detail)
    try:
        outcome = Comparison().answers(left, right)
    except Unsupported as error:
        return Verdict(
            "unsupported", _method(error, "undecided"), f"{_sides_at_fault(readings, error)}: {error}"
        )
    return Verdict("equivalent" if outcome.is_same else "different", outcome.method)


def reference_fault(reference: Answer) -> str:
    """Returns why no answer but the same text can match a reference, or "" if one can."""
    reading = read(_as_text(reference))
    return reading.fault or (
        "a number inside a sentence" if reading.value and is_sentence(reading.value) else ""
    )


def read(answer: str) -> Reading:
    return _cached_read(answer) if len(answer) <= _LONGEST_CACHED else _read(answer)


def _read(answer: str) -> Reading:
    spelling: tuple[str, ...] = ()
    try:
        tokens = tokenize(answer)
        if any(token.kind != "op" for token in tokens):
            spelling = tuple(token.text for token in tokens)
        return Reading(read_value(parse(straighten(classify(tokens))), Budget()), spelling)
    except Unsupported as error:
        return Reading(None, spelling, _method(error, "unreadable"), shorten(str(error), 200))


_cached_read = lru_cache(maxsize=8192)(_read)


def _method(error: Unsupported, otherwise: str) -> str:
    return "over_limit" if isinstance(error, OverLimit) else otherwise


def _sides_at_fault(readings: tuple[Reading, Reading], error: Unsupported) -> str:
    """The side that has no value, or is a sentence, or is too large on its own; and else both."""
    at_fault = []
    for side, reading in zip(_SIDES, readings, strict=True):
        assert reading.value is not None
        if not isinstance(error, OutOfWork):
            try:
                Comparison().answers(reading.value, Scalar(ZERO))
            except Unsupported as alone:
                at_fault += [side] if type(alone) is type(error) else []
    return " and ".join(at_fault or _SIDES)


def _as_text(answer: Answer) -> str:
    if isinstance(answer, str):
        return answer
    if isinstance(answer, bool) or not isinstance(answer, numbers.Real | Decimal):
        raise TypeError(f"an answer is text or a number, not {type(answer).__name__}")
    if isinstance(answer, int):  # str() refuses a long integer, and Decimal is slow on a huge one.
        return (
            str(Decimal(answer)) if answer.bit_length() <= 4 * MAX_CHARACTERS else "9" * (MAX_CHARACTERS + 1)
        )
    return str(answer)
