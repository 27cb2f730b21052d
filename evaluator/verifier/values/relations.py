"""Reading equations, inequalities and chains, given the values on their sides."""

from collections.abc import Sequence
from itertools import pairwise

from evaluator.verifier.lex.units import PERCENT, units_agree
from evaluator.verifier.limits import Budget, Unsupported
from evaluator.verifier.numeric.evaluation import is_exact
from evaluator.verifier.numeric.identity import agree
from evaluator.verifier.numeric.zero_test import sign, value_of
from evaluator.verifier.parse.tree import (
    INFINITY,
    MINUS_INFINITY,
    ZERO,
    Node,
    coefficients,
    is_calculus,
    minus,
    node,
    number,
    over,
    variables,
    walk,
)
from evaluator.verifier.values import real_sets
from evaluator.verifier.values.types import Collection, Condition, Named, Ratio, Scalar, Tuple, Value

_MIRRORED = {">": "<", ">=": "<="}


def read_relation(sides: Sequence[Value], relations: Sequence[str], budget: Budget) -> Value:
    if set(relations) <= {"=", "approx"}:
        return _equalities(sides, relations, budget)
    if relations[0] in ("in", "notin") and len(relations) == 1 and (names := _names(sides[0])):
        if relations[0] == "in":
            as_interval = real_sets.as_real_set(sides[1], budget) if isinstance(sides[1], Tuple) else None
            return Named(names, as_interval or sides[1])
        return Named(names, real_sets.complement(real_sets.require_real_set(sides[1], budget)))
    if set(relations) & {"=", "approx", "in", "notin"}:
        raise Unsupported("a chain that mixes kinds of relation")
    return _inequalities(_trees(sides), relations, budget)


def _trees(sides: Sequence[Value]) -> list[Node]:
    if not all(isinstance(side, Scalar) for side in sides):
        raise Unsupported("a relation between what are not numbers")
    return [side.tree for side in sides if isinstance(side, Scalar)]


def _names(value: Value) -> tuple[str, ...]:
    if isinstance(value, Ratio) and all(term.op == "symbol" for term in value.terms):
        return (":".join(term.text for term in value.terms),)
    entries = value.items if isinstance(value, Tuple) else (value,)
    names = [entry.tree.text for entry in entries if isinstance(entry, Scalar) and entry.tree.op == "symbol"]
    return tuple(names) if len(names) == len(entries) else ()


def _is_capitals(value: Value) -> bool:
    text = value.tree.text if isinstance(value, Scalar) else ""
    return len(text) > 1 and text.isalpha() and text.isupper()


def _equalities(sides: Sequence[Value], relations: Sequence[str], budget: Budget) -> Value:
    first = sides[0]
    last = sides[-1]
    if isinstance(last, Scalar) and is_calculus(last.tree) and len(sides) <= 3:
        return Named(_names(first), last) if _names(first) else last  # a function and its expansion
    if isinstance(first, Scalar) and first.tree == Node("constant", text="e") and len(sides) == 2:
        return Named(("e",), last)  # an eccentricity
    if (names := _names(first)) and not all(map(_is_capitals, sides)):  # MR = MC gives no value a name.
        if len(sides) > 2 and all(map(_names, sides[:-1])):
            if _names(last):
                raise Unsupported("a chain of names with no value")
            return Collection(tuple(Named(_names(side), last) for side in sides[:-1]), counts_repeats=True)
        value = last if len(sides) == 2 else _chain(sides[1:], relations[1:], budget)
        if not (isinstance(value, Scalar) and set(names) & variables(value.tree)):
            return Named(names, value)
    if len(sides) == 2:
        if (names := _names(last)) and not (isinstance(first, Scalar) and variables(first.tree)):
            return Named(names, first)
        left, right = _finite(_trees(sides))
        if variables(minus(left, right)) and not agree(left, right, budget):
            return Condition(minus(left, right), "=")
        if "symbol" in (left.op, right.op) or (left == right and variables(left)):
            raise Unsupported("an equation that always holds")
    return _chain(sides, relations, budget)


def _finite(trees: list[Node]) -> list[Node]:
    if INFINITY in trees or MINUS_INFINITY in trees:
        raise Unsupported("an equation with infinity")
    return trees


def _chain(sides: Sequence[Value], relations: Sequence[str], budget: Budget) -> Value:
    r"""Returns the exact value in a true chain such as `2/4 = 1/2` or `\sqrt2 \approx 1.41`."""
    _finite(_trees(sides))
    scalars = [side for side in sides if isinstance(side, Scalar)]
    for (left, right), relation in zip(pairwise(scalars), relations, strict=True):
        trees = _in_one_unit(left, right)
        holds = agree(*trees, budget) if relation == "=" else _is_near(*trees, budget)
        if not holds or not units_agree(left.unit, right.unit):
            raise Unsupported("a chain of equalities that is not true")
    if "approx" in relations:
        chosen = min(scalars, key=lambda scalar: _roundedness(scalar.tree, budget))
    else:
        chosen = next((scalar for scalar in scalars if scalar.unit == PERCENT), scalars[-1])
    return Scalar(
        chosen.tree,
        chosen.unit or next((s.unit for s in scalars if s.unit and s.unit != PERCENT), chosen.unit),
    )


def _roundedness(tree: Node, budget: Budget) -> int:
    """Ranks the sides of a chain by how exact they are.

    The exact side is an irrational one, or else a fraction, or else the first.
    """
    tree, _ = coefficients(tree, tree) or (tree, tree)
    if not is_exact(value_of(tree, budget)):
        return 0
    return 1 if any(part.op == "invert" for part in walk(tree)) else 2


def _in_one_unit(left: Scalar, right: Scalar) -> tuple[Node, Node]:
    first, second = (
        over(side.tree, number(100)) if side.unit == PERCENT else side.tree for side in (left, right)
    )
    return first, second


def _literal(tree: Node) -> str | None:
    unsigned = tree.args[0] if tree.op == "negate" else tree
    return unsigned.text if unsigned.op == "number" else None


def _is_near(left: Node, right: Node, budget: Budget) -> bool:
    """Returns whether two sides agree within a twentieth, or within one in the last digit of a rounded side."""
    if variables(minus(left, right)):
        numbers = coefficients(left, right)
        return numbers is not None and _is_near(*numbers, budget)
    decimals = [len(text.partition(".")[2]) for text in map(_literal, (left, right)) if text is not None]
    last_digit = number("0." + "0" * (min(decimals) - 1) + "1" if min(decimals) else 1) if decimals else ZERO
    gap = node("abs", minus(left, right))
    return any(
        sign(minus(gap, allowed), budget) < 0 for allowed in (last_digit, over(node("abs", left), number(20)))
    )


def _inequalities(trees: list[Node], relations: Sequence[str], budget: Budget) -> Value:
    links = [
        (left, relation, right) for (left, right), relation in zip(pairwise(trees), relations, strict=True)
    ]
    names = {part.text for tree in trees for part in walk(tree) if part.op == "symbol"}
    if len(names) == 1:
        [name] = names
        try:
            solved = [real_sets.solve(*link, name, budget) for link in links]
            return Named((name,), real_sets.intersection(solved, budget))
        except Unsupported as error:
            if type(error) is not Unsupported:
                raise
    if not names:
        raise Unsupported("an inequality with no variable")
    _finite(trees)
    conditions = tuple(
        Condition(minus(right, left), _MIRRORED[relation])
        if relation in _MIRRORED
        else Condition(minus(left, right), relation)
        for left, relation, right in links
    )
    return conditions[0] if len(conditions) == 1 else Collection(conditions, counts_repeats=False)
