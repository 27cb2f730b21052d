"""Comparing two numbers or expressions, with their units."""

from evaluator.verifier.compare.calculus import same_in_calculus
from evaluator.verifier.compare.outcome import Decision, all_of
from evaluator.verifier.lenient.tolerance import Tolerance, is_close
from evaluator.verifier.lex.units import DEGREES, PERCENT, known_unit, units_agree
from evaluator.verifier.limits import Budget, OverLimit
from evaluator.verifier.numeric.evaluation import NotComputed, Undefined, is_exact
from evaluator.verifier.numeric.identity import agree, is_whole
from evaluator.verifier.numeric.zero_test import is_zero, value_of
from evaluator.verifier.parse.tree import (
    INFINITY,
    MINUS_INFINITY,
    PI,
    Node,
    coefficients,
    in_order,
    minus,
    node,
    number,
    variables,
    walk,
)
from evaluator.verifier.values.types import Scalar

_RATIONAL_OPS = frozenset({"number", "add", "multiply", "negate", "invert"})
_INFINITE = (INFINITY, MINUS_INFINITY)


class ScalarComparison:
    def __init__(self, budget: Budget, tolerance: Tolerance, roundings: frozenset[str]) -> None:
        self._budget = budget
        self._tolerance = tolerance
        self._roundings = roundings

    def values(self, left: Scalar, right: Scalar) -> Decision:
        if right.unit and not left.unit:
            left, right = right, left
        if not units_agree(left.unit, right.unit):
            return Decision(False, "unit")
        if left.unit == DEGREES and not right.unit and self._is_multiple_of_pi(left.tree):
            return Decision(False, "unit")  # The other side is in radians.
        if left.unit and not right.unit and right.tree.op == "multiply":
            right = _letter_as_unit(right, left)
        outcome = self.trees(left.tree, right.tree)
        if left.unit != PERCENT or right.unit or left.tree in _INFINITE:
            return outcome
        if outcome.is_same:
            return all_of([outcome], "percent_as_number")
        if right.tree in _INFINITE or self._is_whole(right.tree):  # 1200% is not both 1200 and 12.
            return outcome
        as_fraction = self.trees(left.tree, node("multiply", right.tree, number(100)))
        return all_of([as_fraction], "percent_as_fraction") if as_fraction.is_same else outcome

    def trees(self, left: Node, right: Node) -> Decision:
        if left.op == "antiderivative":
            return Decision(True, same_in_calculus(left, right, self._budget))
        try:
            return self._computed(left, right)
        except NotComputed:
            return Decision(
                True, "same_text" if left == right else same_in_calculus(left, right, self._budget)
            )

    def _computed(self, left: Node, right: Node) -> Decision:
        if left in _INFINITE or right in _INFINITE:
            return Decision(left == right, "exact")
        if is_short_integer(left) and is_short_integer(right) and not isinstance(self._tolerance, float):
            self._budget.spend()
            return Decision(int(left.text) == int(right.text), "exact")
        difference = minus(left, right)
        if variables(difference):
            is_same = in_order(left) == in_order(right) or agree(left, right, self._budget)
            numbers = None if is_same or self._tolerance == "none" else coefficients(left, right)
            if numbers and not any(map(is_whole, numbers)) and (close := self.trees(*numbers)).is_same:
                return close
            return Decision(is_same, "expression")
        if left == right:
            try:
                value_of(left, self._budget)  # Not even 1/0 equals 1/0.
            except OverLimit:
                return Decision(True, "same_text")
            return Decision(True, "exact")
        is_same = is_zero(difference, self._budget)
        if not is_same and is_close(left, right, self._tolerance, self._roundings, self._budget):
            return Decision(True, "rounded" if self._tolerance == "rounded" else "relative_tolerance")
        is_rational = all(part.op in _RATIONAL_OPS for part in walk(difference)) or all(
            map(self._is_rational, (left, right))
        )
        return Decision(is_same, "exact" if is_rational else "numeric")

    def _is_whole(self, tree: Node) -> bool:
        return not variables(tree) and is_zero(minus(tree, node("floor", tree)), self._budget)

    def _is_multiple_of_pi(self, tree: Node) -> bool:
        divisors = (part for part in walk(tree) if part.op == "invert")
        return PI in walk(tree) and not any(PI in walk(part) for part in divisors)

    def _is_rational(self, tree: Node) -> bool:
        has_only_powers = all(
            part.op in (*_RATIONAL_OPS, "power", "factorial", "binomial", "abs") for part in walk(tree)
        )
        try:
            return has_only_powers and is_exact(value_of(tree, Budget()))
        except (OverLimit, Undefined):
            return False


def _letter_as_unit(bare: Scalar, other: Scalar) -> Scalar:
    r"""Reads a trailing letter as a unit, if the other side has that unit: `5 m` against `5 \text{ m}`."""
    *size, last = bare.tree.args
    letter, power = (last.args[0], last.args[1].text) if last.op == "power" else (last, "1")
    is_unit = letter.op == "symbol" and [(name, str(count)) for name, count in other.unit] == [
        (known_unit(letter.text), power)
    ]
    return Scalar(node("multiply", *size), other.unit) if is_unit and not variables(other.tree) else bare


def is_short_integer(tree: Node) -> bool:
    return tree.op == "number" and len(tree.text) < 20 and tree.text.isdecimal()
