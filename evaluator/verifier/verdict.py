"""One verdict on two answers."""

import math
import numbers
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from evaluator.verifier.compare.equivalence import Comparer, is_sentence
from evaluator.verifier.compare.paraphrases import say_the_same
from evaluator.verifier.lenient.generous import ValuePair, generous_pairs
from evaluator.verifier.lenient.tolerance import Tolerance
from evaluator.verifier.lex.capitals import split_capitals
from evaluator.verifier.limits import MAX_CHARACTERS, OutOfWork, OverLimit, Unsupported
from evaluator.verifier.parse.tree import ZERO
from evaluator.verifier.values.answers import Reading, plain_value, read, read_tokens
from evaluator.verifier.values.derivatives import as_products, in_one_notation
from evaluator.verifier.values.types import Scalar

Answer = str | int | float | Decimal | Fraction

# Only with one of these can capitals, calls or derivatives be read in another way.
_NOTATION = re.compile(r"[A-Z]{2}|[xyz]\([xyz]\)|['′’∂]|prime|\\d?dot|partial|[{/]\s*d")
_LONGEST_PLAIN = 50
_SIDES = ("reference", "candidate")


@dataclass(frozen=True)
class Verdict:
    """Whether two answers are the same.

    `method` names the rule that decided. `detail` says what could not be read or settled.
    """

    status: Literal["equivalent", "different", "unsupported"]
    method: str
    detail: str | None = None

    def __bool__(self) -> bool:
        return self.status == "equivalent"


def verify(
    reference: Answer, candidate: Answer, tolerance: Tolerance = "none", generous: bool = False
) -> Verdict:
    """Compares two final answers. No text makes it raise, and only under `rounded` does their order matter."""
    texts = as_text(reference), as_text(candidate)
    if max(map(len, texts)) < _LONGEST_PLAIN and (plain := _plain_verdict(*texts, tolerance)) is not None:
        return plain
    readings = read(texts[0]), read(texts[1])
    # A fixed order, so that even running out of work is symmetric.
    left, right = readings if texts[0] <= texts[1] else readings[::-1]
    verdict = _exact_verdict(readings, left, right)
    if verdict or verdict.method == "over_limit":
        return verdict
    if say_the_same(left.tokens, right.tokens):
        return Verdict("equivalent", "word")
    has_notation = any(_NOTATION.search(text) for text in texts)
    if not (has_notation or generous or tolerance != "none"):
        return verdict
    # All the further readings share one budget.
    spelt = (token.text.partition("e")[0] for token in readings[0].tokens if token.kind == "number")
    comparison = Comparer(tolerance, frozenset(spelt))
    for rule, first, second in _other_pairs(left, right, generous):
        try:
            outcome = comparison.answers(*in_one_notation((first, second)))
        except OutOfWork:
            break
        except Unsupported:
            continue
        if outcome.is_same:
            return Verdict("equivalent", rule or outcome.method)
    return verdict


def _plain_verdict(reference: str, candidate: str, tolerance: Tolerance) -> Verdict | None:
    """Compares two plain numbers. Returns None for any other pair."""
    # Two plain numbers have no other reading, so only a tolerance can bring them together.
    if (first := plain_value(reference)) is None or (second := plain_value(candidate)) is None:
        return None
    if first == second:
        return Verdict("equivalent", "exact")
    is_far = tolerance == "none" or (tolerance == "rounded" and not math.isclose(first, second, rel_tol=0.5))
    return Verdict("different", "exact") if is_far else None


def _exact_verdict(readings: tuple[Reading, Reading], left: Reading, right: Reading) -> Verdict:
    if left.value is None or right.value is None:
        if left.spelling and left.spelling == right.spelling:
            return Verdict("equivalent", "same_text")
        unread = [(side, reading) for side, reading in zip(_SIDES, readings, strict=True) if reading.fault]
        detail = "; ".join(f"{side}: {reading.fault}" for side, reading in unread)
        return Verdict("unsupported", min(reading.method for _, reading in unread), detail)
    try:
        outcome = Comparer().answers(left.value, right.value)
    except Unsupported as error:
        method = "over_limit" if isinstance(error, OverLimit) else "undecided"
        return Verdict("unsupported", method, f"{_sides_at_fault(readings, error)}: {error}")
    return Verdict("equivalent" if outcome.is_same else "different", outcome.method)


def _other_pairs(left: Reading, right: Reading, generous: bool) -> Iterator[ValuePair]:
    readings = [(left, right)]
    split = split_capitals(left.tokens, right.tokens), split_capitals(right.tokens, left.tokens)
    if split != (list(left.tokens), list(right.tokens)):
        readings.append((read_tokens(split[0]), read_tokens(split[1])))
    yield from (("", first.value, second.value) for first, second in readings if first.value and second.value)
    if left.value and right.value and (products := as_products(left.value, right.value)):
        yield "", *products
    if generous:
        for first, second in readings:
            yield from generous_pairs(first, second)


def reference_fault(reference: Answer) -> str:
    """Returns why no answer but the same text can match a reference, or "" if one can."""
    reading = read(as_text(reference))
    return reading.fault or (
        "a number inside a sentence" if reading.value and is_sentence(reading.value) else ""
    )


def _sides_at_fault(readings: tuple[Reading, Reading], error: Unsupported) -> str:
    """Returns the side that has no value, or is a sentence, or is too large on its own; and else both."""
    at_fault = []
    for side, reading in zip(_SIDES, readings, strict=True):
        assert reading.value is not None
        if not isinstance(error, OutOfWork):
            try:
                Comparer().answers(reading.value, Scalar(ZERO))
            except Unsupported as alone:
                at_fault += [side] if type(alone) is type(error) else []
    return " and ".join(at_fault or _SIDES)


def as_text(answer: Answer) -> str:
    if isinstance(answer, str):
        return answer
    if isinstance(answer, bool) or not isinstance(answer, numbers.Real | Decimal):
        raise TypeError(f"an answer is text or a number, not {type(answer).__name__}")
    if isinstance(answer, int):  # str() refuses a long integer, and Decimal is slow on a huge one.
        return (
            str(Decimal(answer)) if answer.bit_length() <= 4 * MAX_CHARACTERS else "9" * (MAX_CHARACTERS + 1)
        )
    return str(answer)
