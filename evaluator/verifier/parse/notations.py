"""Notations that are not arithmetic: numerals in a base, times of day and nCk."""

import re
from collections.abc import Sequence
from itertools import pairwise

from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.lex.vocabulary import NUMBER_WORDS
from evaluator.verifier.parse.tree import Node, node, number

_DIGITS = r"(?P<digits>[0-9A-Za-z]+(?:\.[0-9A-Za-z]+)?)"
_BASE = r"(?P<base>[0-9]{1,2}|[a-z]+)"
_NUMERALS = [
    re.compile(rf"(?P<sign>-?){form}")
    for form in (
        rf"[({{]?{_DIGITS}[)}}]?_\{{?\(?(?:base)?{_BASE}\)?\}}?",
        rf"{_DIGITS.replace('+', '+?')}\(?(?:in)?base-?{_BASE}\)?",
        rf"0(?P<base>[xb])(?=[0-9A-F]{{2}}){_DIGITS}",
        r"(?P<digits>[0-9A-F]*[0-9][A-F]+[0-9][0-9A-F]*|[A-F]+[0-9][0-9A-F]*)(?P<base>)",
    )
]
_COMBINATION = re.compile(r"[_^]([0-9]+)C_([0-9]+)|C_([0-9]+)\^([0-9]+)")
_BASE_NAMES = {**NUMBER_WORDS, "x": 16, "b": 2}
_TIME = re.compile(
    r"([0-9]{1,2})(?::([0-5][0-9])(?::([0-5][0-9]))?)?(am|pm|o'clock)|(?:12(?::00)?)?(noon|midnight)"
)


def parse_notation(tokens: Sequence[Token]) -> Node | None:
    """Parses all of the tokens as one of these notations."""
    if any(left.kind == right.kind == "number" for left, right in pairwise(tokens)):
        return None
    spelling = "".join(token.text for token in tokens)
    if "C" in spelling and (found := _COMBINATION.fullmatch(re.sub("[{}]", "", spelling))):
        return node("binomial", *map(number, filter(None, found.groups())))
    if any(token.kind == "function" for token in tokens):
        return None
    return _time(spelling.lower()) or _numeral(spelling)


def _time(spelling: str) -> Node | None:
    found = _TIME.fullmatch(spelling)
    if found is None:
        return None
    if found[5]:
        return Node("time", (number(12), number(0), number(0)), "pm" if found[5] == "noon" else "am")
    meridiem = "" if found[4] == "o'clock" else found[4]
    return Node("time", tuple(number(part or 0) for part in found.groups()[:3]), meridiem)


def _numeral(spelling: str) -> Node | None:
    found = next(filter(None, (pattern.fullmatch(spelling) for pattern in _NUMERALS)), None)
    if found is None:
        return None
    digits = found["digits"]
    name = found["base"]
    if not name:
        return Node("numeral", text=found["sign"] + digits)
    base = int(name) if name.isdigit() else _BASE_NAMES.get(name, 0)
    is_indexed_variable = re.fullmatch(r"[A-Za-z]|[0-9]*[a-z]", digits)
    if (
        is_indexed_variable
        or not 2 <= base <= 36
        or any(int(digit, 36) >= base for digit in digits.replace(".", ""))
    ):
        return None
    return Node("numeral", (number(base),), found["sign"] + digits)
