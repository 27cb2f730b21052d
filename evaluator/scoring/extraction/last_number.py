"""The fallback: the last number in an output, taken whole."""

import re

_REACH = 2000  # how far before the last digit a number may start, and after it end
_GROUP = r"\{(?:[^{}\n]|\{[^{}\n]{0,50}\}){1,100}+\}"
DASHES = r"\-−–‐‑‒—﹣－"  # Any of them may be a minus.
# Thousands are set off by one mark throughout. With plain spaces, `2 10 100` is a list.
GROUPED_DIGITS = (
    r"(?:(?<![0-9],)[1-9][0-9]{0,2}(?:(?:,(?:\\!)?|\{,\}|\\[,; ]|~)[0-9]{3})++(?![0-9]|,[0-9])"
    r"|(?<![0-9])[1-9][0-9]{0,2}(?:[\u00a0\u2007\u2009\u200a\u202f'’][0-9]{3})++(?![0-9])"
    r"|(?<![0-9] )(?<![0-9.,/])[1-9][0-9]{0,2}(?: [0-9]{3})++(?![0-9]| [0-9]|/[0-9]))"
)
_DECIMAL = (
    rf"(?:{GROUPED_DIGITS}|[0-9]++|(?<![\w.])(?=\.[0-9]))"
    r"(?:\.[0-9]*+\\overline\{[0-9]++\}|\.[0-9]++)?(?:[eE][-+]?[0-9]++)?"
)
_POWER = r"\^(?:-?[0-9]++|\{-?[0-9]++\})"
_FRACTION = rf"\\[dt]?frac ?(?:{_GROUP}|[0-9]) ?(?:{_GROUP}|[0-9])"
_IRRATIONAL = rf"\\sqrt ?(?:\[[0-9]\])?(?:{_GROUP}|[0-9]++)|(?:√|sqrt)(?:[0-9]++|\([0-9]++\))"
_TERM = (
    rf"(?:{_DECIMAL}(?:{_POWER})?(?: ?(?:\\times|\\cdot|×) ?10{_POWER})?"
    rf"(?: ?(?:{_FRACTION}))?|{_FRACTION}|{_IRRATIONAL})"
    rf"(?: ?(?:{_IRRATIONAL}|\\pi(?![a-zA-Z])|π))?"
)
# An exponent or an index is part of something else, so the first alternative steps over it.
_NUMBER = re.compile(
    r"(?=[0-9._^\\√s])"  # only for speed: every match starts with one of these
    rf"(?:(?<=[\w}})])[_^](?:[0-9]++|{_GROUP})"
    rf"|(?P<number>[0-9]++(?::[0-9]{{2}})++(?![0-9])|{_TERM}(?:/{_TERM})?))"
)
# A minus is a sign unless an operand stands before it. With a space after it, it is one only after "=".
_SIGN = re.compile(rf"(?:(?<![\w)\]}}%{DASHES}])(?<![0-9)] )[{DASHES}]|= ?[{DASHES}] )(?:\\?\$)?\Z")


def last_number_match(output: str) -> re.Match[str] | None:
    """Finds the last number, without its sign."""
    last_digit = max(map(output.rfind, "0123456789"))
    if last_digit < 0:
        return None
    start = len(output[: max(0, last_digit - _REACH)].rstrip("0123456789"))
    # No number spans lines, so the last digit's line usually settles it.
    line = max(start, output.rfind("\n", start, last_digit))
    return _last_within(output, line, last_digit + _REACH) or _last_within(output, start, line)


def _last_within(output: str, start: int, end: int) -> re.Match[str] | None:
    last = None
    for found in _NUMBER.finditer(output, start, end):
        if found["number"] and any(map(str.isdigit, found["number"])):
            last = found
    return last


def last_number(output: str) -> str | None:
    last = last_number_match(output)
    return None if last is None else signed(last)


def signed(number: re.Match[str]) -> str:
    is_negative = _SIGN.search(number.string, max(0, number.start() - 8), number.start())
    return f"-{number[0]}" if is_negative else number[0]
