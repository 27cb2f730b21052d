"""One measurement that is given in two units, for `scoring.generous`."""

from collections.abc import Sequence
from itertools import pairwise

from evaluator.verifier.lenient.last_side import OBSTACLES
from evaluator.verifier.lex.tokens import Token, top_level
from evaluator.verifier.lex.units import is_measure, units_agree
from evaluator.verifier.parse.tree import variables
from evaluator.verifier.values.answers import read_tokens
from evaluator.verifier.values.types import Scalar

_SIGNS = ("=", "approx")
_LEADS = (*_SIGNS, "or", "about", "approximately", "sim")


def in_each_unit(tokens: Sequence[Token]) -> list[Scalar]:
    """Returns both sides of `E = 2 km = 2000 m` or of `2 km (2000 m)`. The conversion is not checked."""
    outer = list(top_level(tokens))
    cuts = [index for index, token in outer if token.text in _SIGNS]
    if outer and outer[-1][1].text == "(" and tokens[-1].text == ")" and outer[-1][1].spaced:
        cuts, tokens = [*cuts, outer[-1][0]], tokens[:-1]
    if not 0 < len(cuts) < 3:
        return []
    *name, first, second = (
        list(tokens[start + 1 : end]) for start, end in pairwise([-1, *cuts, len(tokens)])
    )
    while first and first[-1].text == "quad":
        first.pop()
    while second and second[0].text in _LEADS:
        second.pop(0)
    if name and any(token.text in OBSTACLES for _, token in top_level(name[0])):
        return []
    values = [read_tokens(part).value for part in (first, second)]
    sides = [
        each
        for each in values
        if isinstance(each, Scalar) and is_measure(each.unit) and not variables(each.tree)
    ]
    return sides if len(sides) == 2 and not units_agree(sides[0].unit, sides[1].unit) else []
