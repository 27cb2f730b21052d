"""Arbitrary constants, such as the C of an antiderivative, for `scoring.generous`."""

import re
from collections.abc import Iterator
from itertools import permutations

from evaluator.verifier.numeric.identity import at_point, scatter
from evaluator.verifier.parse.tree import (
    ONE,
    ZERO,
    Node,
    minus,
    node,
    over,
    substitute,
    symbol,
    variables,
    walk,
)
from evaluator.verifier.values.types import Scalar

_MOST_CONSTANTS = 4
_CONSTANT_OF_INTEGRATION = re.compile("[cCKD](?:_[0-9])?")


def constant_renamings(left: Node, right: Node) -> Iterator[dict[str, Node]]:
    """Yields ways to give the left side's constants the right side's names."""
    ours = _constants(left)
    theirs = _constants(right)
    if 0 < len(ours) == len(theirs) <= _MOST_CONSTANTS:
        for order in permutations(theirs):
            yield dict(zip(ours, map(symbol, order), strict=True))
    yield from _absorptions(left, right)


def as_antiderivatives(left: Node, right: Node) -> Iterator[tuple[Scalar, Scalar]]:
    """Yields both without their constants, if each adds one. A small c on both sides may be a given quantity."""
    ours = _constant_of_integration(left)
    theirs = _constant_of_integration(right)
    if ours and theirs and not (ours == theirs and ours.islower()):
        yield (
            Scalar(node("antiderivative", substitute(left, ours, ZERO))),
            Scalar(node("antiderivative", substitute(right, theirs, ZERO))),
        )


def _constant_of_integration(tree: Node) -> str:
    """Returns the one constant, if it is added, and multiplied by nothing but numbers."""
    names = [
        part.text
        for part in walk(tree)
        if part.op == "symbol" and _CONSTANT_OF_INTEGRATION.fullmatch(part.text)
    ]
    if len(names) != 1:
        return ""
    while tree.op in ("add", "multiply", "negate"):
        varying = [part for part in tree.args if variables(part)]
        if tree.op == "multiply" and (len(varying) > 1 or ZERO in tree.args):
            return ""
        tree = next(part for part in varying if names[0] in variables(part))
    return tree.text if tree.op == "symbol" else ""


def _absorptions(left: Node, right: Node) -> Iterator[dict[str, Node]]:
    """Yields the value of the left side's constant at which the sides meet, as c may stand for C/2 + 1.

    A letter that both sides use may be a given quantity, so it absorbs nothing.
    """
    shared = variables(left) & variables(right)
    ours = variables(left) - shared
    theirs = variables(right) - shared
    if shared not in ({"x"}, {"t"}) or len(ours) != 1 or len(theirs) != 1:
        return
    [variable] = shared
    [constant] = ours
    if _is_added_constant(constant, left) and _is_added_constant(min(theirs), right):
        here, there = (at_point(side, {variable: scatter(variable, -1)}) for side in (left, right))
        start, end = (substitute(here, constant, value) for value in (ZERO, ONE))
        yield {constant: over(minus(there, start), minus(end, start))}


def _is_added_constant(name: str, tree: Node) -> bool:
    """Returns whether a name is a C that occurs once, in a sum, with only sums and products around it."""
    around = [part for part in walk(tree) if name in variables(part)]
    ops = [part.op for part in around]
    is_linear = ops.count("symbol") == 1 and set(ops) <= {"symbol", "add", "multiply", "negate"}
    return is_linear and "add" in ops and re.fullmatch("[cC](?:_[0-9])?", name) is not None


def _constants(tree: Node) -> list[str]:
    """Returns the letters such as C and c_1 that each multiply one term of a function of x, t or an angle."""
    if not variables(tree) & {"x", "t", "theta", "y", "z", "u", "n"}:
        return []
    uses = [part.text for part in walk(tree) if part.op == "symbol"]
    return [name for name in _coefficients(tree, is_in_wave=False) if uses.count(name) == 1]


def _coefficients(tree: Node, is_in_wave: bool) -> Iterator[str]:
    """Finds the constants that act as coefficients.

    Brackets beside an exponential or a sine are looked into, as in (A + Bx)e^x, but not those of (A - B)e^x.
    """
    for term in tree.args if tree.op == "add" else (tree,):
        factors = term.args[0] if term.op == "negate" else term
        is_transcendental = is_in_wave or any(
            part.op in ("sin", "cos", "exp", "ln") or part.text == "e" for part in walk(term)
        )
        pattern = "[cCkKABD](?:_[0-9])?" if is_transcendental else "[cCK](?:_[0-9])?"
        for factor in factors.args if factors.op == "multiply" else (factors,):
            if factor.op == "symbol" and re.fullmatch(pattern, factor.text):
                if tree.op == "add" or is_transcendental or factor.text[0] in "cC":
                    yield factor.text
            elif factor.op == "add" and is_transcendental:
                steady = [part for part in factor.args if not variables(part) & {"x", "t"}]
                yield from _coefficients(factor, is_in_wave=True) if len(steady) < 2 else ()
