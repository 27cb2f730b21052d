"""Evaluating a tree once: in exact rationals where that is possible, and else in ball arithmetic.

A ball (from FLINT's Arb) is a midpoint and a radius that provably holds the true value, so
cancellation can widen a result but cannot falsify it.
"""

from collections.abc import Mapping
from typing import Any

from flint import acb, arb, fmpq, fmpz

from evaluator.verifier.limits import (
    MAX_EXACT_BITS,
    MAX_GAMMA_PRECISION_BITS,
    MAX_PRECISION_BITS,
    Budget,
    OverLimit,
    Unsupported,
)
from evaluator.verifier.parse.tree import CALCULUS, Node, variables

Number = Any  # an exact fmpq, or an acb ball
Point = Mapping[str, Number]

_MAX_ARGUMENT_BITS = 64  # of an exponent or a factorial; past it even a ball's exponent is too long
_MAX_FALLING_TERMS = 64
_RECIPROCALS = {"sec": "cos", "csc": "sin", "sech": "cosh", "csch": "sinh", "coth": "tanh"}
_OF_RECIPROCAL = {"arcsec": "arccos", "arccsc": "arcsin"}


class Undefined(Unsupported):
    """Raised when an expression has no value at one point, as at a pole."""


class OutsideDomain(Undefined):
    """Raised when an expression has no real value over a range, as for the root of a negative variable."""


class NotComputed(Unsupported):
    """Raised at a series or an integral."""


def exact(text: str) -> Number:
    if len(text) < 19 and "." not in text:
        return fmpq(int(text))
    whole, _, decimals = text.partition(".")
    return fmpq(fmpz(whole + decimals), fmpz(10) ** len(decimals))


def is_exact(value: Number) -> bool:
    return type(value) is fmpq


def _log2(size: Any) -> int:
    mantissa, exponent = size.man_exp()
    return int(exponent) + int(mantissa.bit_length()) if mantissa else 0


class Evaluation:
    """Evaluates trees at FLINT's current precision, which the caller sets."""

    def __init__(self, point: Point, precision: int, budget: Budget) -> None:
        self._point = point
        self._precision = precision
        self._budget = budget
        # The bits in every size met on the way. No difference that a short answer can spell is far
        # below 2**-weight without also showing here.
        self.weight = 0
        # The widest ball that was taken for zero because it held zero.
        self.doubt: Any = None
        self._indices: dict[str, Number] = {}

    def value(self, tree: Node) -> Number:
        op = tree.op
        if op == "number":
            self._budget.spend(1 + len(tree.text) // 100)
            return exact(tree.text)
        if op == "symbol":
            return self._point[tree.text]
        if op == "index":
            return self._indices[tree.text]
        if op in ("sum", "prod"):
            return self._series(op, *tree.args)
        if op in CALCULUS:
            raise NotComputed("a series or an integral, which has no value here")
        arguments = list(map(self.value, tree.args))
        if op in ("add", "multiply"):
            result = arguments[0]
            for argument in arguments[1:]:
                result = self._combine(op, result, argument)
            return result
        self._budget.spend()
        if op == "negate":
            return -arguments[0]
        return self._noted(self._apply(tree, *arguments))

    def settled(self, value: Number) -> Number:
        """Returns the value with any part that may be zero made exactly zero, which `doubt` records."""
        if is_exact(value):
            return value
        real = self._zeroed(value.real)
        imaginary = self._zeroed(value.imag)
        return fmpq(0) if real.is_zero() and imaginary.is_zero() else acb(real, imaginary)

    def _series(self, op: str, index: Node, low: Node, high: Node, term: Node) -> Number:
        first = self.value(low)
        last = self.value(high)
        if not all(is_exact(bound) and bound.q == 1 for bound in (first, last)) or last < first:
            raise Undefined("a sum or a product whose bounds are not whole numbers in order")
        result = fmpq(int(op == "prod"))
        outer = self._indices
        for place in range(int(first.p), int(last.p) + 1):
            self._indices = outer | {index.text: fmpq(place)}
            result = self._combine("add" if op == "sum" else "multiply", result, self.value(term))
        self._indices = outer
        return result

    def _extreme(self, op: str, values: tuple[Number, ...]) -> Number:
        best = values[0]
        for value in values[1:]:
            order = self._sign(self.settled(self._combine("add", value, -best)))
            if order is None:
                raise Undefined("an order among complex numbers")
            if order == (1 if op == "max" else -1):
                best = value
        return best

    def _zeroed(self, part: Any) -> Any:
        if part.is_zero() or not part.contains(0):
            return part
        self.doubt = part.rad() if self.doubt is None else self.doubt.max(part.rad())
        return arb(0)

    def _ball(self, value: Number) -> Number:
        if not is_exact(value):
            return value
        self.weight += value.height_bits()
        return acb(value)

    def _noted(self, value: Number) -> Number:
        if type(value) is fmpq:
            if (bits := value.height_bits()) < 64:
                return value
            self._budget.spend(bits // 64 if value.q != 1 else bits // 1024)
            return value if bits <= MAX_EXACT_BITS else self._ball(value)
        self._budget.spend(2 + self._precision // 512)
        if not value.is_finite():
            raise OverLimit("a value that is too large to evaluate")
        for part in (value.real, value.imag):
            if not part.contains(0):
                self.weight += abs(_log2(part.mid()))
        return value

    def _combine(self, op: str, left: Number, right: Number) -> Number:
        self._budget.spend()
        if type(left) is not fmpq or type(right) is not fmpq:
            left, right = self._ball(left), self._ball(right)
        return self._noted(left + right if op == "add" else left * right)

    def _transcendental(self, name: str, value: Number, *others: Number) -> Number:
        self._budget.spend(4 + int((self._precision / 256) ** 1.7))
        ball = self._ball(value)
        if _log2(ball.abs_upper()) > (
            MAX_PRECISION_BITS if name in ("sin", "cos") else _MAX_ARGUMENT_BITS
        ) and name not in ("log", "atan", "sqrt"):
            raise OverLimit("a value that is too large to evaluate")
        return self._noted(getattr(ball, name)(*others))

    def _invert(self, value: Number) -> Number:
        value = self.settled(value)
        if is_exact(value) and value == 0:
            raise Undefined("a division by zero")
        return 1 / value

    def _sign(self, value: Number) -> int | None:
        """Returns the sign of a settled value, or None if it is not real."""
        if not is_exact(value):
            if not value.imag.is_zero():
                return None
            value = value.real
        return int(value > 0) - int(value < 0)

    def _apply(self, tree: Node, *arguments: Number) -> Number:
        match tree.op:
            case "constant":
                self._budget.spend(self._precision // 64)
                return (
                    acb(0, 1) if tree.text == "i" else acb(arb.pi() if tree.text == "pi" else arb.const_e())
                )
            case "invert":
                return self._invert(arguments[0])
            case "power":
                return self._power(tree, *arguments)
            case "abs":
                return abs(arguments[0]) if is_exact(arguments[0]) else acb(abs(self.settled(arguments[0])))
            case "sign":
                if (found := self._sign(self.settled(arguments[0]))) is None:
                    raise Undefined("the sign of a complex number")
                return fmpq(found)
            case "conjugate":
                return arguments[0] if is_exact(arguments[0]) else arguments[0].conjugate()
            case "floor":
                return self._floor(arguments[0])
            case "ceil":
                return -self._floor(-arguments[0])
            case "factorial":
                return self._factorial(arguments[0])
            case "double_factorial":
                return self._double_factorial(arguments[0])
            case "max" | "min":
                return self._extreme(tree.op, arguments)
            case "binomial":
                return self._binomial(*arguments)
        return self._elementary(tree.op, tree.args[0], arguments[0])

    def _elementary(self, name: str, argument: Node, value: Number) -> Number:
        if name in _RECIPROCALS:
            return self._invert(self._elementary(_RECIPROCALS[name], argument, value))
        if name == "arccot":  # between 0 and pi
            return acb.pi() / 2 - self._transcendental("atan", value)
        if name in _OF_RECIPROCAL:
            return self._elementary(_OF_RECIPROCAL[name], argument, self._invert(value))
        if name in ("tan", "cot"):
            sine = self._transcendental("sin", value)
            cosine = self._transcendental("cos", value)
            return (
                self._ball(self._invert(cosine)) * sine
                if name == "tan"
                else self._ball(self._invert(sine)) * cosine
            )
        if name in ("sinh", "cosh", "tanh"):
            self._transcendental("exp", value)  # Its size is how close these come to their asymptotes.
        elif name == "ln":
            value = self.settled(value)
            if self._sign(value) == 0:
                raise Undefined("the logarithm of zero")
            if self._sign(value) == -1 and variables(argument):
                raise OutsideDomain("the logarithm of a negative number")
        elif name in ("arccosh", "arctanh"):
            if self._sign(self.settled(value - 1 if name == "arccosh" else 1 - value * value)) != 1:
                raise OutsideDomain(f"{name} outside its domain")
        elif name in ("arcsin", "arccos"):
            slack = self.settled(1 - value * value)
            if self._sign(slack) == -1:
                raise OutsideDomain(f"{name} of a number beyond 1")
            if self._sign(slack) == 0:
                value = fmpq(self._sign(self.settled(value)))
        return self._transcendental({"ln": "log"}.get(name, name.replace("arc", "a")), value)

    def _power(self, tree: Node, base: Number, exponent: Number) -> Number:
        base = self.settled(base)
        exponent = self._whole_if_it_may_be(exponent)
        if self._sign(base) == 0:
            if self._sign(exponent) != 1:
                raise Undefined("zero to a power that is not positive")
            return base
        if is_exact(exponent) and exponent.q == 1:
            return self._integer_power(base, exponent.p)
        if self._sign(base) == -1:
            if variables(tree.args[1]):
                raise Undefined("a negative number to a power that is not whole")
            if is_exact(exponent) and exponent.q % 2:  # Odd roots are real.
                size = self._power(tree, -base, exponent)
                return -size if exponent.p % 2 else size
            if variables(tree.args[0]):
                raise OutsideDomain("an even root of a negative number")
        if is_exact(base) and is_exact(exponent) and base > 0 and exponent.q <= _MAX_ARGUMENT_BITS:
            self._budget.spend(base.height_bits() // 64)
            root = fmpq(base.p.root(int(exponent.q)), base.q.root(int(exponent.q)))
            if root ** int(exponent.q) == base:
                return self._integer_power(root, exponent.p)
        if is_exact(exponent) and exponent.q == 2:
            return self._integer_power(self._noted(self._ball(base).sqrt()), exponent.p)
        return self._transcendental("exp", self._transcendental("log", base) * self._ball(exponent))

    def _integer_power(self, base: Number, exponent: Any) -> Number:
        if is_exact(base) and abs(base) == 1:
            return base if exponent % 2 else fmpq(1)
        if is_exact(base) and (base.height_bits() - 1) * abs(exponent) <= MAX_EXACT_BITS:
            return base ** int(exponent)
        if exponent.bit_length() > _MAX_ARGUMENT_BITS:
            raise OverLimit("a value that is too large to evaluate")
        self._budget.spend(int(exponent.bit_length()) * (1 + self._precision // 512))
        return self._ball(base) ** exponent

    def _whole_if_it_may_be(self, value: Number) -> Number:
        if is_exact(value):
            return value
        if _log2(value.abs_upper()) > MAX_PRECISION_BITS:
            raise OverLimit("a value that is too large to evaluate")
        nearest = fmpq((value.real.mid() + fmpq(1, 2)).mid().floor().mid().fmpq().floor())
        return nearest if is_exact(self.settled(value - acb(nearest))) else value

    def _floor(self, value: Number) -> Number:
        value = self.settled(self._whole_if_it_may_be(value))
        if self._sign(value) is None:
            raise Undefined("the floor of a complex number")
        return fmpq((value if is_exact(value) else value.real.mid().fmpq()).floor())

    def _factorial(self, value: Number) -> Number:
        value = self._whole_if_it_may_be(value)
        if is_exact(value) and value.q == 1:
            if value < 0:
                raise Undefined("the factorial of a negative integer")
            if value.p * value.p.bit_length() <= MAX_EXACT_BITS:
                self._budget.spend(int(value.p) // 50)
                return fmpq(fmpz.fac_ui(int(value.p)))
        if self._precision > MAX_GAMMA_PRECISION_BITS:
            raise OverLimit("a factorial that is too large to settle")
        self._budget.spend(self._precision // 4)
        return self._transcendental("gamma", value + 1)

    def _double_factorial(self, value: Number) -> Number:
        if is_exact(value) and value == -1:
            return fmpq(1)
        if not (is_exact(value) and value.q == 1 and value >= 0):
            raise Undefined("the double factorial of what is not a whole number")
        half = value.p // 2
        even = self._combine("multiply", self._integer_power(fmpq(2), half), self._factorial(fmpq(half)))
        return self._combine("multiply", self._factorial(value), self._invert(even)) if value.p % 2 else even

    def _binomial(self, top: Number, bottom: Number) -> Number:
        if all(is_exact(value) and value.q == 1 for value in (top, bottom)) and top >= 0:
            if not 0 <= bottom <= top:
                return fmpq(0)
            bottom = min(bottom, top - bottom)
        if is_exact(bottom) and bottom.q == 1 and 0 <= bottom <= _MAX_FALLING_TERMS:
            result = fmpq(1)
            for index in range(int(bottom.p)):
                result = self._combine("multiply", result, (top - index) / (index + 1))
            return result
        below = self._combine(
            "multiply", self._factorial(bottom), self._factorial(self._combine("add", top, -bottom))
        )
        return self._combine("multiply", self._factorial(top), self._invert(below))
