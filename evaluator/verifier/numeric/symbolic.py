"""Finding, with SymPy, where an expression with roots, powers or logarithms can change sign.

Its expressions are built from our tree, never from text. Only small ones of a few shapes are handed over, which it
solves quickly and completely. Ball arithmetic then judges the sign between the points.
"""

from math import prod
from typing import Any

from evaluator.verifier.limits import Budget, Unsupported
from evaluator.verifier.numeric.identity import is_whole
from evaluator.verifier.parse.tree import ONE, PI, Node, node, number, rational, rewrite, variables, walk

_MOST_NODES = 32
_LONGEST_NUMBER = 4
_LARGEST_POWER = 3
_LARGEST_EXPONENT = 20_000
_LONGEST_BOUND_BITS = 512
_COST = 14_000  # So one answer solves at most four inequalities.
_ARITHMETIC = frozenset({"number", "symbol", "constant", "add", "multiply", "negate", "invert", "power"})
_HALF = node("invert", number(2))
_E = Node("constant", text="e")


def solved_sign_changes(tree: Node, budget: Budget) -> list[Node]:
    """Returns the zeros, the poles and the ends of the domain."""
    _require_small(tree)
    budget.spend(_COST)
    import sympy

    unknown = sympy.Symbol("x", real=True)
    pieces = [tree, *(part.args[0] for part in walk(tree) if part.op in ("invert", "ln", "power"))]
    found: list[Node] = []
    for piece in dict.fromkeys(filter(variables, pieces)):
        try:
            zeros = sympy.solveset(as_sympy(piece, {min(variables(tree)): unknown}), unknown, sympy.S.Reals)
        except (ArithmeticError, NotImplementedError, TypeError, ValueError, sympy.PolynomialError):
            zeros = None
        if not isinstance(zeros, sympy.FiniteSet) and zeros is not sympy.S.EmptySet:
            raise Unsupported("an inequality that cannot be solved")
        found += map(_as_tree, sympy.ordered(zeros))
    return list(dict.fromkeys(found))


def _require_small(tree: Node) -> None:
    parts = list(walk(tree))
    kernels = {part for part in parts if variables(part) and _is_kernel(part)}
    is_small = (
        len(parts) <= _MOST_NODES
        and all(part.op in _ARITHMETIC or part.op in ("ln", "exp") for part in parts)
        and all(
            len(part.text) <= _LONGEST_NUMBER and part.text != "i" for part in parts if part.op != "symbol"
        )
        and all(_is_small_exponent(part.args[1]) for part in parts if part.op == "power")
        and len(kernels) <= 2
        and (not any(part.op == "ln" for part in kernels) or _undoes_to_a_small_power(parts))
        and not any(kernel in walk(other) for kernel in kernels for other in kernels - {kernel})
    )
    if not (is_small and (_is_one_inversion(tree) or _is_at_most_quadratic(tree, kernels))):
        raise Unsupported("an inequality that is too intricate to solve")


def _undoes_to_a_small_power(parts: list[Node]) -> bool:
    """Returns whether undoing a logarithm gives only a small power."""
    # Undoing a logarithm puts the other numbers in an exponent.
    sizes = [max(size, 1 / size) for part in parts if part.op == "number" and (size := float(part.text))]
    return prod(sizes) <= _LARGEST_EXPONENT and all(
        variables(part) for part in parts if part.op in ("power", "exp")
    )


def _is_one_inversion(tree: Node) -> bool:
    """Returns whether the variable occurs once, so that each step around it is simply undone."""
    return sum(part.op == "symbol" for part in walk(tree)) == 1 and _degree(tree) <= 2


def _is_at_most_quadratic(tree: Node, kernels: set[Node]) -> bool:
    """Returns whether clearing its square roots, logarithms or powers leaves at most a quadratic with small numbers."""
    parts = list(walk(tree))
    kinds = {"exp" if part.op == "power" and not variables(part.args[0]) else part.op for part in kernels}
    outside = rewrite(tree, lambda part: ONE if part in kernels else part)
    return (
        len(kinds) == 1
        and (len(kernels) == 1 or _has_small_weights(tree, kernels))
        and all(len(part.text) <= 2 and part != PI for part in parts if part.op != "symbol")
        and not any(part.op == "invert" and variables(part) for part in parts)
        and all(part.args[1] == _HALF for part in kernels if part.op == "power" and variables(part.args[0]))
        and _degree(outside) <= (kinds == {"power"} and len(kernels) == 1)
        and _degree(tree) <= (2 if len(kernels) == 1 and _is_linear_in(tree, min(kernels)) else 1)
    )


def _has_small_weights(tree: Node, kernels: set[Node]) -> bool:
    """Returns whether clearing logarithms and exponents gives only small degrees."""
    # A factor of a logarithm, or a number in an exponent, becomes a degree when they are cleared.
    logarithms = {part for part in walk(tree) if part.op == "ln"}
    outside = rewrite(tree, lambda part: PI if part.op == "ln" else part)
    products = [part for part in walk(outside) if part.op == "multiply" and PI in walk(part)]
    exponents = [part.args[-1] for part in kernels - logarithms]
    weights = (part.text for each in products + exponents for part in walk(each) if part.op == "number")
    return set(weights) <= {"1", "2"} and all(
        float(part.text) < 20 for part in walk(outside) if part.op == "number"
    )


def _is_linear_in(tree: Node, kernel: Node) -> bool:
    products = (part for part in walk(tree) if part.op == "multiply" and kernel in walk(part))
    return all(sum(bool(variables(each)) for each in part.args) == 1 for part in products)


def _is_kernel(part: Node) -> bool:
    return part.op in ("ln", "exp") or (part.op == "power" and not is_whole(part.args[1]))


def _is_small_exponent(exponent: Node) -> bool:
    parts = list(walk(exponent))
    is_plain = not any(part.op in ("power", "constant", "ln", "exp") for part in parts)
    most = 9 if variables(exponent) else _LARGEST_POWER
    numbers = [part.text for part in parts if part.op == "number"]
    return is_plain and len(numbers) <= 2 and all(text.isdigit() and int(text) <= most for text in numbers)


def _degree(tree: Node) -> int:
    """Returns a bound on the degree, with a root or a logarithm counted as its argument."""
    degrees = [_degree(each) for each in tree.args] or [int(tree.op == "symbol")]
    if tree.op == "power" and tree.args[1].text.isdigit():
        return degrees[0] * int(tree.args[1].text)
    return sum(degrees) if tree.op == "multiply" else max(degrees)


def as_sympy(tree: Node, symbols: dict[str, Any]) -> Any:
    import sympy

    arguments = [as_sympy(each, symbols) for each in tree.args]
    match tree.op:
        case "number":
            whole, _, decimals = tree.text.partition(".")
            return sympy.Rational(int(whole + decimals), 10 ** len(decimals))
        case "symbol":
            return symbols[tree.text]
        case "constant":
            return sympy.pi if tree == PI else sympy.E
        case "negate":
            return -arguments[0]
        case "invert":
            return 1 / arguments[0]
    kinds = {"add": sympy.Add, "multiply": sympy.Mul, "power": sympy.Pow, "ln": sympy.log, "exp": sympy.exp}
    return kinds[tree.op](*arguments)


def _as_tree(value: Any) -> Node:
    import sympy

    if value.is_Rational and max(abs(value.p), value.q).bit_length() <= _LONGEST_BOUND_BITS:
        return rational(value.p, value.q)
    if value in (sympy.pi, sympy.E):
        return PI if value == sympy.pi else _E
    kinds = {sympy.Add: "add", sympy.Mul: "multiply", sympy.Pow: "power", sympy.log: "ln", sympy.exp: "exp"}
    if type(value) not in kinds:
        raise Unsupported("an inequality whose bounds have no closed form")
    return node(kinds[type(value)], *map(_as_tree, value.args))
