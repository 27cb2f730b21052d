"""One family of solutions in two spellings, for `scoring.generous`."""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import permutations
from math import gcd, lcm

from evaluator.verifier.lex.units import DEGREES
from evaluator.verifier.limits import Budget, Unsupported
from evaluator.verifier.numeric.zero_test import is_zero, value_of
from evaluator.verifier.parse.tree import (
    ONE,
    PI,
    ZERO,
    Node,
    minus,
    node,
    number,
    over,
    rational,
    substitute,
    symbol,
    variables,
)
from evaluator.verifier.values.assignments import named_like
from evaluator.verifier.values.types import (
    Choice,
    Collection,
    Condition,
    Matrix,
    Named,
    Ratio,
    RealSet,
    Residue,
    Scalar,
    Tuple,
    Value,
    Words,
    parts_of,
    renamed,
    variables_in,
)

_MOST_RESIDUES = 40
_MOST_PARAMETERS = 3
_UNKNOWN_FUNCTION = re.compile(r"[fghPQ]\(([a-z])\)")
_PARAMETER = re.compile(r"[a-dkA-DK](?:_[0-9])?|alpha|beta|lambda")
_COUNTERS = frozenset({"j", "k", "l", "m", "t", "ell"})


def renamed_parameters(left: Named, right: Named) -> Iterator[tuple[Value, Value]]:
    """Yields `f(x) = x + a` as `f(x) = x + c`. A letter that both sides use keeps its meaning."""
    right = named_like(right, left)
    found = _UNKNOWN_FUNCTION.fullmatch(left.names[0])
    if not found or left.names != right.names:
        return
    first, second = (variables_in(side.value) - {found[1]} for side in (left, right))
    ours = sorted(first - second)
    theirs = sorted(second - first)
    if 0 < len(ours) == len(theirs) <= _MOST_PARAMETERS and all(map(_PARAMETER.fullmatch, ours + theirs)):
        for order in permutations(theirs):
            yield renamed(left.value, dict(zip(ours, map(symbol, order), strict=True))), right.value


def as_residues(left: Named, right: Named) -> Iterator[tuple[Value, Value]]:
    """Yields what must agree for `n = 4k + 3` to say that n is 3 modulo 4."""
    for one, other in permutations((left.value, right.value)):
        if left.names == right.names and isinstance(one, Scalar) and isinstance(other, Residue):
            letters = variables(one.tree)
            if len(letters) == 1 and letters <= _COUNTERS - variables_in(other):
                [counter] = letters
                start = substitute(one.tree, counter, ZERO)
                steps = node("multiply", other.modulus, symbol(counter))
                yield (
                    Tuple((Scalar(minus(one.tree, start)), Residue(start, other.modulus)), "()"),
                    Tuple((Scalar(steps), other), "()"),
                )


def as_periodic_sets(left: Value, right: Value) -> Iterator[tuple[Value, Value]]:
    r"""Yields solutions such as `(-1)^n \pi/3 + n\pi` as their residues, by a period that both sides share."""
    budget = Budget()
    try:
        sides = [_progressions(side, budget) for side in (left, right)]
    except Unsupported:
        return
    units = {unit for side in sides for _, _, unit in side}
    if not all(sides) or len(units) != 1:
        return
    steps = [step for side in sides for _, step, _ in side]
    period = Fraction(lcm(*(step.numerator for step in steps)), gcd(*(step.denominator for step in steps)))
    if sum(period / step for step in steps) > _MOST_RESIDUES:
        return
    [unit] = units

    def turns(share: Fraction) -> Node:
        return node("multiply", rational(share.numerator, share.denominator), unit)

    first, second = (
        Collection(
            tuple(
                Residue(node("add", start, turns(step * turn)), turns(period))
                for start, step, _ in side
                for turn in range(int(period / step))
            ),
            counts_repeats=False,
        )
        for side in sides
    )
    yield first, second


def _progressions(value: Value, budget: Budget) -> list[tuple[Node, Fraction, Node]]:
    """Returns each start with its step, in units of pi or of degrees. Even and odd counts step apart."""
    parts = list(parts_of(value))
    stems = {name.partition("_")[0] for part in parts if isinstance(part, Named) for name in part.names}
    kinds = (Tuple, Condition, RealSet, Words, Residue, Choice, Ratio, Matrix)
    if len(stems) > 1 or any(isinstance(part, kinds) for part in parts):
        return []
    found = []
    for item in (part for part in parts if isinstance(part, Scalar)):
        letters = variables(item.tree)
        unit = ONE if item.unit == DEGREES else PI
        if len(letters) != 1 or not letters <= {"n", "k"} | (_COUNTERS - {"t"} if stems else set()):
            return []
        [counter] = letters
        for parity in (0, 1):
            start, *later = (substitute(item.tree, counter, number(parity + 2 * turn)) for turn in range(4))
            step = _as_fraction(over(minus(later[0], start), unit), budget)
            if not step or any(
                _as_fraction(over(minus(each, start), unit), budget) != step * turn
                for turn, each in enumerate(later, 1)
            ):
                return []
            found.append((start, abs(step), unit))
    return found


def _as_fraction(tree: Node, budget: Budget) -> Fraction | None:
    """Returns a tree's value, if that is a modest multiple of 1/720."""
    scaled = node("multiply", tree, number(720))
    whole = value_of(node("floor", scaled), budget)
    is_plain = abs(whole) < 10**7 and is_zero(minus(scaled, rational(whole.p)), budget)
    return Fraction(int(whole.p), 720) if is_plain else None
