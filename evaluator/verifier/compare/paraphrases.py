"""Short answers in words that have many wordings."""

import re
from collections.abc import Sequence

from evaluator.verifier.lex.tokens import Token

_LONGEST = 12
_ALL = r"(?:for )?(?:all |any |every |the )?"
_SUBJECT = r"(?:(?P<of>[a-z]) (?:is |must be )?(?:an? |any )?)?"
_NUMBERS = r"(?:positive |natural )?(?:integers? |numbers? )?"
_NOUN = r"(?:real |integer )?(?:solution|function|integer|number|pair|triple|polynomial|value|[a-z])s? "
# The patterns match tokens that are each followed by a space.
_MEANINGS = [
    (meaning, re.compile(pattern))
    for meaning, pattern in (
        *(
            (kind, rf"{_ALL}{_SUBJECT}(?:positive )?{kind}s? {_NUMBERS}(?P<by>[a-z] )?")
            for kind in ("even", "odd", "prime")
        ),
        ("even", r"(?P<of>[a-z]) equiv 0 (?:pmod|mod) (?:2|\{ 2 \}) "),
        ("odd", r"(?P<of>[a-z]) equiv 1 (?:pmod|mod) (?:2|\{ 2 \}) "),
        (
            "none",
            rf"none |emptyset |(?:there (?:are|is|exists?) )?no (?:such {_NOUN}|solutions? )(?:exists? )?",
        ),
        ("converges", r"(?:the (?:series|sequence|integral) |it )?(?:converges|(?:is )?convergent) "),
        ("diverges", r"(?:the (?:series|sequence|integral) |it )?(?:diverges|(?:is )?divergent) "),
    )
]


def say_the_same(left: Sequence[Token], right: Sequence[Token]) -> bool:
    """Returns whether two short answers mean the same.

    `n is odd` says what `all odd integers` does, and not what `m is odd` does.
    """
    if not (first := _meaning(left)) or not (second := _meaning(right)):
        return False
    return first[0] == second[0] and len(first[1] | second[1]) < 2


def _meaning(tokens: Sequence[Token]) -> tuple[str, set[str]] | None:
    """Returns what the words say, and the letters that they say it of."""
    if not 0 < len(tokens) <= _LONGEST or not (tokens[0].kind == "letters" or tokens[0].text == "emptyset"):
        return None
    spelt = "".join(token.text.lower() + " " for token in tokens)
    for meaning, pattern in _MEANINGS:
        if found := pattern.fullmatch(spelt):
            return meaning, {letter.strip() for letter in found.groupdict().values() if letter}
    return None
