"""Where an expression in one variable can change sign: its zeros, poles and corners."""

from itertools import pairwise, product
from typing import Any

from flint import fmpq_poly

from evaluator.verifier.limits import MAX_SOLVED_DEGREE, Budget, Unsupported
from evaluator.verifier.numeric.evaluation import is_exact
from evaluator.verifier.numeric.zero_test import is_zero, value_of
from evaluator.verifier.parse.tree import (
    ONE,
    ZERO,
    Node,
    minus,
    node,
    number,
    over,
    rational,
    substitute,
    variables,
    walk,
)

_MAX_BARS = 3
_MAX_COEFFICIENT_BITS = 128


def sign_changes(tree: Node, name: str, budget: Budget) -> list[Node]:
    """Returns every point where the sign can change, and perhaps more.

    Raises Unsupported if it cannot find them all.
    """
    bars = list(dict.fromkeys(part for part in walk(tree) if part.op == "abs" and variables(part)))
    if len(bars) > _MAX_BARS:
        raise Unsupported("too many absolute values to solve")
    found = []
    for signs in product((False, True), repeat=len(bars)):
        negated = dict(zip(bars, signs, strict=True))
        for piece in (tree, *(bar.args[0] for bar in bars)):
            found += _roots(_without_bars(piece, negated), name, budget)
    return list(dict.fromkeys(found))


def _without_bars(tree: Node, negated: dict[Node, bool]) -> Node:
    args = tuple(_without_bars(arg, negated) for arg in tree.args)
    if tree.op == "abs" and tree in negated:
        return node("negate", *args) if negated[tree] else args[0]
    return Node(tree.op, args, tree.text)


def _roots(tree: Node, name: str, budget: Budget) -> list[Node]:
    budget.spend(sum(1 for _ in walk(tree)))
    top, bottom = _degrees(tree, budget)
    if top <= 1 and bottom == 0:
        at_zero = substitute(tree, name, ZERO)
        fall = minus(at_zero, substitute(tree, name, ONE))
        return [] if is_zero(fall, budget) else [over(at_zero, fall)]
    polynomials: list[Any] = []
    polynomials.append(_as_fraction(tree, polynomials, budget)[0])
    found = []
    for polynomial in polynomials:
        budget.spend(1000)
        for factor, _ in polynomial.factor()[1]:
            found += _factor_roots(factor)
    return found


def _whole_exponent(tree: Node, budget: Budget) -> int:
    value = None if variables(tree.args[1]) else value_of(tree.args[1], budget)
    if value is None or not is_exact(value) or value.q != 1 or abs(value) > MAX_SOLVED_DEGREE:
        raise Unsupported("an inequality with a root or a high power")
    return int(value.p)


def _degrees(tree: Node, budget: Budget) -> tuple[int, int]:
    """Returns bounds on the degrees of numerator and denominator."""
    if tree.op == "symbol":
        return 1, 0
    if not variables(tree):
        return 0, 0
    if tree.op not in ("add", "multiply", "negate", "invert", "power"):
        raise Unsupported(f"an inequality with {tree.op}")
    tops, bottoms = zip(*(_degrees(arg, budget) for arg in tree.args), strict=True)
    top, bottom = sum(tops), sum(bottoms)
    if tree.op == "add":
        top = bottom + max(t - b for t, b in zip(tops, bottoms, strict=True))
    elif tree.op in ("invert", "power"):
        exponent = -1 if tree.op == "invert" else _whole_exponent(tree, budget)
        top, bottom = (
            (top * exponent, bottom * exponent) if exponent > 0 else (bottom * -exponent, top * -exponent)
        )
    if max(top, bottom) > MAX_SOLVED_DEGREE:
        raise Unsupported(f"an inequality of degree above {MAX_SOLVED_DEGREE}")
    return top, bottom


def _as_fraction(tree: Node, divisors: list[Any], budget: Budget) -> tuple[Any, Any]:
    """Returns numerator and denominator as polynomials. Whatever is divided by goes into `divisors`."""
    budget.spend(60)
    one = fmpq_poly([1])
    if tree.op == "symbol":
        return fmpq_poly([0, 1]), one
    if not variables(tree):
        value = value_of(tree, budget)
        if not is_exact(value) or value.height_bits() > _MAX_COEFFICIENT_BITS:
            raise Unsupported("a non-linear inequality with irrational or very large coefficients")
        return fmpq_poly([value]), one
    top, bottom = _as_fraction(tree.args[0], divisors, budget)
    if tree.op == "negate":
        return -top, bottom
    if tree.op in ("invert", "power"):
        exponent = -1 if tree.op == "invert" else _whole_exponent(tree, budget)
        if exponent > 0:
            return top**exponent, bottom**exponent
        divisors.append(top)
        return bottom**-exponent, top**-exponent
    for argument in tree.args[1:]:
        other_top, other_bottom = _as_fraction(argument, divisors, budget)
        top = top * other_bottom + other_top * bottom if tree.op == "add" else top * other_top
        bottom *= other_bottom
        if max((c.height_bits() for c in top.coeffs()), default=0) > _MAX_COEFFICIENT_BITS:
            raise Unsupported("a non-linear inequality with very large coefficients")
    return top, bottom


def _factor_roots(factor: Any) -> list[Node]:
    coefficients = (factor / factor.coeffs()[-1]).coeffs()
    if factor.degree() == 1:
        return [rational(-coefficients[0].p, coefficients[0].q)]
    if factor.degree() == 2:
        centre = -coefficients[1] / 2
        square = centre**2 - coefficients[0]
        if square < 0:
            return []
        half_width = node("power", rational(square.p, square.q), over(ONE, number(2)))
        middle = rational(centre.p, centre.q)
        return [minus(middle, half_width), node("add", middle, half_width)]
    if _has_real_root(factor):
        raise Unsupported("an inequality whose bounds need more than square roots")
    return []


def _has_real_root(factor: Any) -> bool:
    """Returns whether a polynomial has a real root, by Sturm's theorem."""
    chain = [factor, factor.derivative()]
    while chain[-1].degree() > 0:
        chain.append(-(chain[-2] % chain[-1]))
    leading = [(each.coeffs()[-1], each.degree()) for each in chain]
    changes = [sum(a * b * side ** (m + n) < 0 for (a, m), (b, n) in pairwise(leading)) for side in (-1, 1)]
    return bool(changes[0] != changes[1])
