"""The rules of `scoring.tolerance`, for two numbers that are not equal."""

from decimal import Decimal
from typing import Literal, NamedTuple

from evaluator.verifier.limits import Budget
from evaluator.verifier.numeric.zero_test import sign
from evaluator.verifier.parse.tree import Node, minus, node, number

Tolerance = Literal["none", "rounded"] | float

_COARSEST_ROUNDING = number("0.04")  # So 713 rounds to 7e2, and 1.4 does not to 1e0.
# So 1.325, which may itself be rounded, matches 1.32, and 1.25 does not match 1.2.
_COARSEST_TIE = number("0.01")
_MEASURED_DIGITS = 3


def require_tolerance(value: object) -> Tolerance:
    if value in ("none", None):
        return "none"
    if value == "rounded":
        return "rounded"
    if not isinstance(value, float) or not 0 < value < 1:
        raise ValueError(
            f'tolerance is {value!r}. Give "none", "rounded", or a number between 0 and 1, such as 1e-4'
        )
    return value


def is_close(
    left: Node, right: Node, tolerance: Tolerance, roundings: frozenset[str], budget: Budget
) -> bool:
    if tolerance == "none":
        return False
    gap = node("abs", minus(left, right))

    def is_within(allowed: Node) -> bool:
        return sign(minus(gap, allowed), budget) <= 0

    share = _COARSEST_ROUNDING if isinstance(tolerance, str) else number(f"{Decimal(str(tolerance)):f}")
    if not is_within(node("multiply", share, node("max", node("abs", left), node("abs", right)))):
        return False
    if tolerance != "rounded":
        return True
    first, second = _decimal(left), _decimal(right)
    for short, long, rounded, value in ((first, second, left, right), (second, first, right, left)):
        if short is None or not _may_round(short, long, roundings):
            continue
        excess = sign(minus(gap, short.half_unit()), budget)
        if excess < 0:
            return True
        if excess == 0:
            goes_up = sign(minus(node("abs", rounded), node("abs", value)), budget) > 0
            if goes_up or is_within(node("multiply", _COARSEST_TIE, node("abs", value))):
                return True
    return False


class _Decimal(NamedTuple):
    """A number as it was written: digits, times powers of ten."""

    digits: str
    scales: tuple[Node, ...]

    def half_unit(self) -> Node:
        """Returns half of its last significant place. The zeros that end a whole number are not significant."""
        whole, point, decimals = self.digits.partition(".")
        place = "0." + "0" * len(decimals[1:]) + "1" if point else "1" + whole[len(whole.rstrip("0")) :]
        return node("multiply", number("0.5"), number(place), *self.scales)


def _decimal(tree: Node) -> _Decimal | None:
    if tree.op == "negate":
        return _decimal(tree.args[0])
    if tree.op == "number":
        return _Decimal(tree.text, ())
    if tree.op == "multiply" and (first := _decimal(tree.args[0])) and all(map(_is_scale, tree.args[1:])):
        return _Decimal(first.digits, first.scales + tree.args[1:])
    return None


def _is_scale(tree: Node) -> bool:
    base = tree.args[0] if tree.op == "power" and not tree.args[1].op.startswith("mul") else tree
    return base.op == "number" and base.text.rstrip("0") == "1"


def _may_round(short: _Decimal, long: _Decimal | None, roundings: frozenset[str]) -> bool:
    """Returns whether one number may be a rounding of the other.

    The reference may be, unless it is a plain whole number, which is exact. An answer may be only of a measurement in
    scientific notation, to which it keeps three digits.
    """
    if short.digits in roundings:
        return bool(short.scales) or "." in short.digits
    is_measured = long is not None and long.digits in roundings and "." in long.digits and bool(long.scales)
    return (
        is_measured
        and len(short.digits.replace(".", "").lstrip("0")) >= _MEASURED_DIGITS
        and "." in short.digits
    )
