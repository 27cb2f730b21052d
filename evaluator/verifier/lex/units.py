"""Reading the words after a number as a unit. Units are compared, and never converted."""

import re
from collections import Counter
from collections.abc import Sequence

from evaluator.verifier.lex.vocabulary import (
    NOT_IN_UNITS,
    NOT_UNITS,
    UNIT_EXPANSIONS,
    UNIT_POWERS,
    UNIT_SYMBOLS,
    UNITS,
)
from evaluator.verifier.limits import Unsupported

Unit = frozenset[tuple[str, int]]
NO_UNIT: Unit = frozenset()
DEGREES: Unit = frozenset({("degree", 1)})
PERCENT: Unit = frozenset({("percent", 1)})

_MEASURES = frozenset({*UNITS.values(), *UNIT_SYMBOLS.values()})
_SCALES = frozenset({("c", 1), ("f", 1)})


def known_unit(word: str) -> str | None:
    if symbol := UNIT_SYMBOLS.get(word) or UNITS.get(word):
        return symbol
    lower = word.lower()
    return UNITS.get(lower) or (UNITS.get(lower.removesuffix("s")) if len(lower) > 2 else None)


def read_unit(parts: Sequence[str]) -> Unit:
    """Reads a unit. `parts` are words, "/" and powers such as "^2"."""
    powers: Counter[str] = Counter()
    sign = 1
    next_power = 1
    last = None
    for written in parts:
        part = written.lower()
        if part in ("/", "per"):
            sign = -1
        elif part.startswith("^") or part in ("squared", "cubed"):
            if last is None:
                raise Unsupported(f"{part!r} after a number")
            powers[last] += sign * ((UNIT_POWERS.get(part) or int(part[1:])) - 1)
        elif part in UNIT_POWERS:
            next_power = UNIT_POWERS[part]
        elif written == "A" or part not in ("of", "the", "a", "an"):
            last = known_unit(written) or _noun(part)
            for name, power in UNIT_EXPANSIONS.get(last, {last: 1}).items():
                powers[name] += sign * power * next_power
            next_power = 1
    if next_power != 1:
        powers["square" if next_power == 2 else "cube"] += 1
    return frozenset(powers.items())


def _noun(word: str) -> str:
    """Reads a noun as the unit of a count, as in "14 triangles"."""
    singular = re.sub(r"(?<=[sxh])es$|(?<!s)s$", "", re.sub(r"ies$", "y", word))
    is_ordinal = singular.endswith(("teenth", "tieth", "ionth"))
    is_word = re.fullmatch(r"(?=.*(?:[aeiou]|.y.))[a-z]{3,}", word) or not word.isascii()
    if is_ordinal or {word, singular} & NOT_UNITS or NOT_IN_UNITS.search(word) or not is_word:
        raise Unsupported(f"the word {word!r} after a number")
    return singular


def units_agree(left: Unit, right: Unit) -> bool:
    """Returns whether two units match.

    One may say more than the other ("right triangles", "degrees Celsius"), but no other measure.
    """
    if not left or not right:
        return True
    fewer, more = sorted((left, right), key=len)
    return fewer <= more and not any(
        name in _MEASURES or power != 1 for name, power in more - fewer - _SCALES
    )
