"""Reading one answer, from its text to a typed value."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from evaluator.errors import shorten
from evaluator.verifier.lex.conditions import split_condition
from evaluator.verifier.lex.layout import straighten
from evaluator.verifier.lex.tokens import Token, tokenize
from evaluator.verifier.lex.unit_symbols import spell_units
from evaluator.verifier.lex.words import classify
from evaluator.verifier.limits import Budget, OverLimit, Unsupported
from evaluator.verifier.parse.parser import parse
from evaluator.verifier.parse.tree import Node, node, number, over
from evaluator.verifier.values.derivatives import name_derivatives
from evaluator.verifier.values.permutations import in_every_order, without_permutations
from evaluator.verifier.values.reading import read_value
from evaluator.verifier.values.types import Qualified, Scalar, Value, Words

_LONGEST_CACHED = 200
_DIGITS = "[0-9]{1,18}"
_PLAIN = re.compile(
    rf"-?(?:(?P<decimal>{_DIGITS}(?:\.{_DIGITS})?)|\\[dt]?frac\{{(?P<top>{_DIGITS})\}}\{{(?P<bottom>{_DIGITS})\}})"
)


class Reading(NamedTuple):
    """The result of reading one answer. Without a value, `method` and `fault` say why."""

    value: Value | None
    tokens: Sequence[Token] = ()
    method: str = ""
    fault: str = ""

    @property
    def spelling(self) -> tuple[str, ...]:
        return (
            tuple(token.text for token in self.tokens)
            if any(token.kind != "op" for token in self.tokens)
            else ()
        )


def read(answer: str) -> Reading:
    return _cached_read(answer) if len(answer) <= _LONGEST_CACHED else _read(answer)


def _read(answer: str) -> Reading:
    if len(answer) <= _LONGEST_CACHED and answer.isascii() and answer.isdecimal():  # as most answers are
        return Reading(Scalar(number(answer)), [Token("number", answer)])
    try:
        if plain := _PLAIN.fullmatch(answer):  # These are common too, and need no parser.
            size = (
                number(plain["decimal"])
                if plain["decimal"]
                else over(*map(number, plain.group("top", "bottom")))
            )
            return Reading(Scalar(node("negate", size) if answer[0] == "-" else size), tokenize(answer))
        return read_tokens(tokenize(answer))
    except OverLimit as error:
        return Reading(None, (), "over_limit", str(error))


_cached_read = lru_cache(maxsize=8192)(_read)


@lru_cache(maxsize=8192)
def plain_value(answer: str) -> Fraction | None:
    """Returns the value of a short decimal or fraction, as most answers are."""
    if not (plain := _PLAIN.fullmatch(answer)) or not int(plain["bottom"] or 1):
        return None
    size = Fraction(plain["decimal"] or plain["top"]) / int(plain["bottom"] or 1)
    return -size if answer[0] == "-" else size


def read_tokens(tokens: Sequence[Token]) -> Reading:
    reading = _read_whole(tokens)
    if reading.method == "unreadable" and (parts := split_condition(tokens)):
        value = _read_whole(parts[0]).value
        if value is not None and not isinstance(value, Words):
            condition = tuple(token.text for token in parts[1] if token.text not in (",", "quad", "(", ")"))
            return Reading(Qualified(value, condition), tokens)
    return reading


def syntax_tree(answer: str) -> Node | None:
    """Returns the answer as it was written, before any of it is worked out, or None if it cannot be parsed."""
    try:
        return _parsed(tokenize(answer))
    except Unsupported:
        return None


def _parsed(tokens: Sequence[Token]) -> Node:
    return parse(straighten(name_derivatives(classify(spell_units(list(tokens))))))


def _read_whole(tokens: Sequence[Token]) -> Reading:
    try:
        permuted = without_permutations(tokens)
        budget = Budget()
        value = read_value(_parsed(permuted or tokens), budget)
        return Reading(in_every_order(value, budget) if permuted else value, tokens)
    except Unsupported as error:
        method = "over_limit" if isinstance(error, OverLimit) else "unreadable"
        return Reading(None, tokens, method, shorten(str(error), 200))
