"""Deciding whether a tree is zero, at whatever precision that takes."""

import os
import threading

from flint import arb, ctx

from evaluator.verifier.limits import MAX_PRECISION_BITS, Budget, OverLimit, Unsupported
from evaluator.verifier.numeric.evaluation import Evaluation, Number, Point, Undefined, is_exact
from evaluator.verifier.parse.tree import INFINITY, MINUS_INFINITY, Node, minus

_FIRST_PRECISION = 128
_NO_VARIABLES: Point = {}

# FLINT has one precision for the whole process.
_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


def value_of(tree: Node, budget: Budget, point: Point = _NO_VARIABLES) -> Number:
    """Returns an exact rational, or a ball that is certainly not zero.

    A ball that holds zero counts as zero only once it is narrower than the square of the smallest thing that the
    tree's own numbers could make, with 128 bits to spare.
    """
    precision = _FIRST_PRECISION
    while True:
        evaluation = Evaluation(point, precision, budget)
        value = None
        undefined = None
        with _LOCK, ctx.workprec(precision):
            try:
                value = evaluation.settled(evaluation.value(tree))
            except Undefined as error:
                undefined = error
            margin = 128 + 2 * evaluation.weight
            is_sure = evaluation.doubt is None or (
                margin <= precision and evaluation.doubt < arb(2) ** -margin
            )
        if is_sure:
            if undefined is not None:
                raise undefined
            return value
        precision = max(margin + evaluation.weight + 64, 2 * precision)
        if precision > MAX_PRECISION_BITS:
            raise OverLimit(f"values that {MAX_PRECISION_BITS:,} bits of precision cannot settle")


def is_zero(tree: Node, budget: Budget, point: Point = _NO_VARIABLES) -> bool:
    value = value_of(tree, budget, point)
    return bool(is_exact(value) and value == 0)


def sign(tree: Node, budget: Budget, point: Point = _NO_VARIABLES) -> int:
    value = value_of(tree, budget, point)
    if not is_exact(value):
        if not value.imag.is_zero():
            raise Unsupported("an order among complex numbers")
        value = value.real.mid().man_exp()[0]
    return int(value > 0) - int(value < 0)


def order(left: Node, right: Node, budget: Budget) -> int:
    """Returns -1, 0 or 1, as `left` is less than, equal to or greater than `right`. Either may be infinite."""
    budget.spend()
    if left == right:
        return 0
    if left == MINUS_INFINITY or right == INFINITY:
        return -1
    if left == INFINITY or right == MINUS_INFINITY:
        return 1
    return sign(minus(left, right), budget)
