"""An expression as the name of a value, as in `CX/XF = 2`, for `scoring.generous`."""

from collections.abc import Sequence
from itertools import pairwise

from evaluator.verifier.compare.equations import is_rational
from evaluator.verifier.lex.conditions import BOUNDS, OPENERS
from evaluator.verifier.lex.tokens import Token, top_level
from evaluator.verifier.lex.vocabulary import words
from evaluator.verifier.parse.tree import ONE, ZERO, Node, variables, walk
from evaluator.verifier.values.answers import read_tokens
from evaluator.verifier.values.types import Scalar

_OBSTACLES = words(", ; or and implies row quad not no maybe perhaps unless except") | {*BOUNDS, *OPENERS}
_UNKNOWNS = frozenset("abkmnrtuxyz")


def last_side(tokens: Sequence[Token]) -> list[Token] | None:
    """Returns the value at the end of a chain of equalities. An equation to be solved, or a curve, has none."""
    outer = list(top_level(tokens))
    signs = [index for index, token in outer if token.text in ("=", "equiv")]
    signs = signs or [index for index, token in outer if token.text == "approx"]
    if not signs or any(token.text in _OBSTACLES for _, token in outer):
        return None
    before = list(tokens[signs[-2] + 1 if len(signs) > 1 else 0 : signs[-1]])
    last = list(tokens[signs[-1] + 1 :])
    name = read_tokens(before).value
    value = read_tokens(last).value
    if not (isinstance(name, Scalar) and isinstance(value, Scalar)):
        return last
    if name.tree.op == value.tree.op == "symbol" and len(signs) == 1:
        return None
    if not variables(name.tree):  # The steps between numbers must be true, though the last may be rounded.
        for start, end in pairwise([-1, *signs[:-1]]):
            if isinstance(side := read_tokens(tokens[start + 1 : end]).value, Scalar) and not variables(
                side.tree
            ):
                before = [*tokens[start + 1 : end + 1], *before]
        return [*before, Token("op", "approx" if "." in value.tree.text else "="), *last]
    return None if len(signs) == 1 and _is_equation(name.tree, value.tree) else last


def _is_equation(left: Node, right: Node) -> bool:
    names = variables(left)
    is_curve = bool(variables(right)) and "y" in names and names | variables(right) <= {"x", "y", "z"}
    is_differential = any("'" in name and name.partition("'")[0] in names for name in names)
    if names & variables(right) or is_curve or is_differential:
        return True
    if len(names) == 1 and names <= _UNKNOWNS and left.args and not variables(right):
        return True  # It is still to be solved.
    divisors = (part.args[0] for part in walk(left) if _divides(part))
    if not is_rational(left) or any(map(variables, divisors)):
        return False
    if right == ZERO or (len(names) == 1 and left.op not in ("power", "symbol")):
        return True
    has_coefficients = any(
        part.op in ("multiply", "add") and not all(map(variables, part.args)) for part in walk(left)
    )
    return (
        names <= {"x", "y", "z"}
        and len(names) > 1
        and (has_coefficients or right == ONE or bool(variables(right)))
    )


def _divides(tree: Node) -> bool:
    return tree.op == "invert" or (tree.op == "power" and tree.args[1].op == "negate")
