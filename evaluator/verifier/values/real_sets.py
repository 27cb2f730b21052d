"""Sets of real numbers: building them from intervals and inequalities, and combining them."""

from collections.abc import Iterable
from functools import cmp_to_key
from itertools import pairwise

from evaluator.verifier.limits import Budget, Unsupported
from evaluator.verifier.numeric.evaluation import Undefined, is_exact
from evaluator.verifier.numeric.roots import sign_changes
from evaluator.verifier.numeric.symbolic import solved_sign_changes
from evaluator.verifier.numeric.zero_test import order, sign, value_of
from evaluator.verifier.parse.tree import (
    INFINITY,
    MINUS_INFINITY,
    ONE,
    ZERO,
    Node,
    minus,
    node,
    number,
    over,
    substitute,
    variables,
    walk,
)
from evaluator.verifier.values.types import Collection, Interval, RealSet, Scalar, Tuple, Value

_INFINITE = (INFINITY, MINUS_INFINITY)
_SIGNS = {"<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1), "!=": (-1, 1)}

REALS = RealSet((Interval(MINUS_INFINITY, INFINITY, False, False),))


def as_real_set(value: Value, budget: Budget) -> RealSet | None:
    """Returns the value as a set of reals, if it can be read as one."""
    match value:
        case RealSet():
            return value
        case Scalar(tree) if not variables(tree) and tree not in _INFINITE:
            return RealSet((Interval(tree, tree, True, True),))
        case Tuple((Scalar(low), Scalar(high)), brackets) if brackets != "<>" and not variables(
            minus(low, high)
        ):
            if order(low, high, budget) > (0 if brackets == "[]" else -1):
                return None
            includes_low = brackets[0] == "["
            includes_high = brackets[1] == "]"
            # [0, ∞] is not [0, ∞): a closed end is kept as it was written.
            return RealSet((Interval(low, high, includes_low, includes_high),))
        case Collection(items):
            parts = [as_real_set(item, budget) for item in items]
            return None if None in parts else union(filter(None, parts), budget)
    return None


def union(sets: Iterable[RealSet], budget: Budget) -> RealSet:
    def by_start(left: Interval, right: Interval) -> int:
        return order(left.low, right.low, budget) or right.includes_low - left.includes_low

    merged: list[Interval] = []
    for interval in sorted((part for each in sets for part in each.intervals), key=cmp_to_key(by_start)):
        gap = order(interval.low, merged[-1].high, budget) if merged else 1
        if gap > 0 or (gap == 0 and not interval.includes_low and not merged[-1].includes_high):
            merged.append(interval)
        elif (order(interval.high, merged[-1].high, budget) or interval.includes_high) > 0:
            merged[-1] = Interval(
                merged[-1].low, interval.high, merged[-1].includes_low, interval.includes_high
            )
    return RealSet(tuple(merged))


def complement(reals: RealSet) -> RealSet:
    ends = [
        Interval(MINUS_INFINITY, MINUS_INFINITY, True, True),
        *reals.intervals,
        Interval(INFINITY, INFINITY, True, True),
    ]
    return RealSet(
        tuple(
            Interval(before.high, after.low, not before.includes_high, not after.includes_low)
            for before, after in pairwise(ends)
            if after.low != MINUS_INFINITY and before.high != INFINITY
        )
    )


def intersection(sets: Iterable[RealSet], budget: Budget) -> RealSet:
    return complement(union(map(complement, sets), budget))


def solve(left: Node, relation: str, right: Node, name: str, budget: Budget) -> RealSet:
    """Returns the values of the one variable for which `left relation right` holds, by a chart of signs."""
    signs = _SIGNS[relation]
    if left in _INFINITE or right in _INFINITE:
        return REALS if order(left, right, budget) in signs else RealSet(())
    difference = minus(left, right)
    if not variables(difference):
        return REALS if sign(difference, budget) in signs else RealSet(())
    if left.op == "symbol" and not variables(right):
        changes = [right]
    elif right.op == "symbol" and not variables(left):
        changes = [left]
    else:
        try:
            changes = sign_changes(difference, name, budget)
        except Unsupported as error:
            if type(error) is not Unsupported:
                raise
            changes = solved_sign_changes(difference, budget)

    def is_real_at(place: Node) -> bool:
        inner = (part for part in walk(difference) if part.op in ("ln", "power") and variables(part))
        values = (value_of(substitute(part, name, place), budget) for part in inner)
        return all(is_exact(value) or value.imag.is_zero() for value in values)

    def holds_at(place: Node) -> bool:
        try:
            return is_real_at(place) and sign(substitute(difference, name, place), budget) in signs
        except Undefined:
            return False

    def by_size(a: Node, b: Node) -> int:
        return order(a, b, budget)

    for change in changes:
        sign(change, budget)  # An undefined or complex bound is refused, not taken for an empty set.
    ends = [MINUS_INFINITY, *sorted(changes, key=cmp_to_key(by_size)), INFINITY]
    pieces = [Interval(end, end, True, True) for end in changes if holds_at(end)]
    pieces += [
        Interval(low, high, False, False)
        for low, high in pairwise(ends)
        if by_size(low, high) < 0 and holds_at(_between(low, high))
    ]
    return union([RealSet(tuple(pieces))], budget)


def require_real_set(value: Value, budget: Budget) -> RealSet:
    reals = as_real_set(value, budget)
    if reals is None:
        raise Unsupported("a set operation on what is not a set of real numbers")
    return reals


def _between(low: Node, high: Node) -> Node:
    if low == MINUS_INFINITY:
        return ZERO if high == INFINITY else minus(high, ONE)
    return node("add", low, ONE) if high == INFINITY else over(node("add", low, high), number(2))
