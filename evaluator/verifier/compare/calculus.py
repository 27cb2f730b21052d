"""Comparing series, definite integrals and antiderivatives, by their terms, integrands and slopes.

None is ever summed or integrated, so two that are not shown to be equal are `unsupported`.
"""

from collections.abc import Iterator, Sequence
from itertools import count, islice, product
from typing import NamedTuple

from flint import fmpq

from evaluator.verifier.limits import Budget, OutOfWork, OverLimit, Unsupported
from evaluator.verifier.numeric.evaluation import Undefined
from evaluator.verifier.numeric.identity import agree, at_point, sample_points, scatter
from evaluator.verifier.numeric.zero_test import is_zero, value_of
from evaluator.verifier.parse.tree import (
    DOTS,
    INFINITY,
    MINUS_INFINITY,
    ZERO,
    Node,
    is_calculus,
    minus,
    node,
    number,
    rational,
    rewrite,
    substitute,
    variables,
    walk,
)

INTEGRATION_VARIABLES = frozenset({"x", "y", "z", "t", "u", "v", "w", "s", "r", "theta", "phi"})

_TERMS_COMPARED = 8
_FEWEST_SHOWN = 3  # terms before the dots
_LARGEST_SHIFT = 4
# How many terms each side may take to meet the other again, as one may list terms that are zero.
_STRIDES = ((1, 1), (1, 0), (0, 1), (2, 1), (1, 2))
_SLOPES_COMPARED = 8
_STEP = fmpq(1, 1021)


class _Sum(NamedTuple):
    """An expression as a sum, with outer factors taken into each part."""

    terms: list[Node]
    series: list[Node]
    integrals: list[Node]
    has_dots: bool


def same_in_calculus(left: Node, right: Node, budget: Budget) -> str:
    """Returns the method by which two trees are equal. Raises Unsupported if they are not shown to be."""
    if left.op == right.op == "antiderivative":
        if _differ_by_constant(left.args[0], right.args[0], budget):
            return "arbitrary_constant"
        raise Unsupported("antiderivatives whose slopes differ")
    first, second = (_as_sum(side, budget) for side in (left, right))
    if first.integrals or second.integrals:
        if _same_integrals(first, second, budget):
            return "integral"
        raise Unsupported("an integral that does not match the other side's")
    if all(side.series or side.has_dots for side in (first, second)) and _same_series(first, second, budget):
        return "series"
    raise Unsupported("a series whose terms are not the other side's")


def _as_sum(tree: Node, budget: Budget) -> _Sum:
    parts = list(_parts(tree, budget))
    shown = parts[: parts.index(DOTS)] if DOTS in parts else parts
    series, integrals = ([part for part in shown if part.op == op] for op in ("series", "integral"))
    terms = [part for part in shown if part not in series + integrals]
    if DOTS in parts:
        general = [part for part in parts[len(shown) :] if part != DOTS]
        if (
            parts[-1] != DOTS
            or series
            or integrals
            or not terms
            or not _continues(general, terms[-1], budget)
        ):
            raise Unsupported("dots that stand for no certain terms")
    return _Sum(terms, series, integrals, DOTS in parts)


def _parts(tree: Node, budget: Budget) -> Iterator[Node]:
    budget.spend(1 + sum(1 for _ in walk(tree)) // 4)
    if tree.op == "add":
        yield from (part for term in tree.args for part in _parts(term, budget))
    elif not is_calculus(tree) or tree.op in ("series", "integral", "dots"):
        yield tree
    elif tree.op in ("negate", "multiply") and sum(map(is_calculus, tree.args)) == 1:
        factors = [each for each in tree.args if not is_calculus(each)]
        for part in _parts(next(filter(is_calculus, tree.args)), budget):
            if part.op in ("series", "integral"):
                yield part._replace(args=(*part.args[:-1], node(tree.op, *factors, part.args[-1])))
            else:
                yield part if part == DOTS else node(tree.op, *factors, part)
    else:
        raise Unsupported("a series or an integral inside other arithmetic")


def _continues(general: Sequence[Node], last: Node, budget: Budget) -> bool:
    """Returns whether a general term, as in `... + x^n/n! + ...`, gives the last one that is shown."""
    if not general:
        return True
    counters = variables(general[0]) - variables(last)
    if len(general) != 1 or len(counters) != 1:
        return False
    return any(
        _meet([substitute(general[0], min(counters), number(place))], [last], budget)
        for place in range(_TERMS_COMPARED)
    )


def _at(part: Node, place: Node) -> Node:
    """Returns a series' term, or an integrand, at one value of its index."""
    index = part.args[0]
    return rewrite(part.args[-1], lambda each: place if each == index else each)


def _sequence(side: _Sum) -> Iterator[Node]:
    """Yields the terms in order. What stands beside a series is its first term."""
    if side.has_dots:
        yield from side.terms
        return
    yield node("add", ZERO, *side.terms)
    for step in count():
        yield node("add", *(_at(each, node("add", each.args[1], number(step))) for each in side.series))


def _same_series(left: _Sum, right: _Sum, budget: Budget) -> bool:
    """Compares two series."""
    # Two series are equal if their partial sums keep meeting, whatever their indices.
    if any(side.has_dots and len(side.terms) < _FEWEST_SHOWN for side in (left, right)):
        return left.has_dots == right.has_dots and _meet(left.terms, right.terms, budget)
    first, second = (list(islice(_sequence(side), 3 * _TERMS_COMPARED)) for side in (left, right))
    budget.spend(sum(1 for term in first + second for _ in walk(term)) // 8)
    shifts = sorted(product(range(1, _LARGEST_SHIFT + 1), repeat=2), key=sum)
    here = there = 0
    while True:
        steps = (
            (one, other)
            for one, other in (_STRIDES if here else shifts)
            if here + one <= len(first) and there + other <= len(second)
            if _meet(first[here : here + one], second[there : there + other], budget)
        )
        if (step := next(steps, None)) is None:
            return False
        here = here + step[0]
        there = there + step[1]
        if left.has_dots or right.has_dots:
            if (left.has_dots and here == len(first)) or (right.has_dots and there == len(second)):
                return True
        elif min(here, there) > _TERMS_COMPARED:
            return True


def _meet(left: Sequence[Node], right: Sequence[Node], budget: Budget) -> bool:
    """Compares two runs of terms at a positive and a negative point. It must be defined at the first."""
    difference = minus(node("add", ZERO, *left), node("add", ZERO, *right))
    for scale in (1, -1):
        try:
            point = {name: scale * scatter(name, scale) for name in variables(difference)}
            if not is_zero(difference, budget, point):
                return False
        except Undefined:
            return scale == -1
    return True


def _same_integrals(left: _Sum, right: _Sum, budget: Budget) -> bool:
    if any(side.series or side.has_dots for side in (left, right)) or not _meet(
        left.terms, right.terms, budget
    ):
        return False
    return len(left.integrals) == len(right.integrals) and all(
        _same_integral(one, other, budget) for one, other in zip(left.integrals, right.integrals, strict=True)
    )


def _same_integral(left: Node, right: Node, budget: Budget) -> bool:
    """Compares integrands at the same shares of their ranges, so that a shifted or a reversed range matches."""
    shares = [scatter("share", round_) - 1 for round_ in range(3)]
    is_finite = {INFINITY, MINUS_INFINITY}.isdisjoint(left.args[1:3] + right.args[1:3])
    if not is_finite and [_is_endless(end) for end in left.args[1:3]] != [*map(_is_endless, right.args[1:3])]:
        return False
    return any(
        all(
            _same(_sampled(left, share), _sampled(right, 1 - share if is_mirrored else share), budget)
            for share in (*shares, fmpq(1, 97), fmpq(96, 97))
        )
        for is_mirrored in (False, True)[: 1 + is_finite]
    )


def _is_endless(end: Node) -> int:
    return (end == INFINITY) - (end == MINUS_INFINITY)


def _sampled(integral: Node, share: fmpq) -> Node:
    _, low, high, _ = integral.args
    if not (_is_endless(low) or _is_endless(high)):
        length = minus(high, low)
        place = node("add", low, node("multiply", length, rational(share.p, share.q)))
        return node("multiply", length, _at(integral, place))
    start = next((end for end in (low, high) if not _is_endless(end)), None)
    reach = 8 * share - 4 if start is None else 8 * share * (_is_endless(low) + _is_endless(high))
    return _at(integral, node("add", start or ZERO, rational(reach.p, reach.q)))


def _same(left: Node, right: Node, budget: Budget) -> bool:
    if not is_calculus(minus(left, right)):
        return _meet([left], [right], budget) if variables(minus(left, right)) else agree(left, right, budget)
    return _same_integrals(_as_sum(left, budget), _as_sum(right, budget), budget)


def _differ_by_constant(left: Node, right: Node, budget: Budget) -> bool:
    """Returns whether two expressions differ only by a constant."""
    # The constant may change from one stretch of the domain to the next, so each point is set beside a near one.
    difference = minus(left, right)
    moving = variables(difference) & INTEGRATION_VARIABLES
    if not moving or any(part.op in ("floor", "ceil", "sign") for part in walk(difference)):
        return False
    points = [each for each in sample_points(difference, budget) if all(x.q != 1 for x in each.values())]
    agreed = 0
    # The last points lie between the corners, where a narrow domain is found.
    for point in points[:4] + points[:3:-1]:
        near = {name: value + _STEP * scatter(name, 0) * (name in moving) for name, value in point.items()}
        try:
            for each in (point, near):  # Both must be in the domain.
                value_of(difference, budget, each)
            if not is_zero(minus(at_point(difference, point), at_point(difference, near)), budget):
                return False
        except (Undefined, OverLimit) as error:
            if isinstance(error, OutOfWork):
                raise
            continue
        if (agreed := agreed + 1) == _SLOPES_COMPARED:
            break
    return agreed >= _FEWEST_SHOWN
