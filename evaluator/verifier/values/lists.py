"""Reading several items together: solutions, assignments, or conditions on one variable."""

from collections.abc import Sequence

from evaluator.verifier.limits import Budget, Unsupported
from evaluator.verifier.values import real_sets
from evaluator.verifier.values.types import (
    Collection,
    Condition,
    Named,
    RealSet,
    Scalar,
    Tuple,
    Value,
    Words,
)


def read_list(items: Sequence[Value], separators: Sequence[str], budget: Budget) -> Value:
    counts_repeats = "or" not in separators
    if "or" in separators and any(isinstance(item, Condition) and item.relation != "=" for item in items):
        raise Unsupported("inequalities joined by 'or' that cannot be solved")
    if any(isinstance(item, Named) and isinstance(item.value, Words) for item in items):
        raise Unsupported("a list with a condition in words, or on a set such as the integers")
    if not isinstance(items[0], Named):
        return Collection(tuple(items), counts_repeats)

    named: list[Named] = []
    for item in items:
        if isinstance(item, Condition):
            return Collection(tuple(items), counts_repeats)
        named.append(item if isinstance(item, Named) else _continuing(named[-1], item, budget))
    names = list(dict.fromkeys(item.names for item in named))
    values = tuple(item.value for item in named)
    has_sets = any(isinstance(value, RealSet) for value in values)
    if len(names) == 1:
        return Named(
            names[0],
            _conditions(values, separators, budget) if has_sets else Collection(values, counts_repeats),
        )
    if "or" in separators and (has_sets or len(names) == len(named)):
        raise Unsupported("conditions on different variables joined by 'or'")
    if len(names) == len(named) or any(len(each) > 1 for each in names):
        return Collection(tuple(named), counts_repeats)
    return _several_solutions(named, [name for (name,) in names])


def _continuing(before: Named, item: Value, budget: Budget) -> Named:
    r"""Applies a name to the items after it, as in `n = 5, 6` and `x \ne 1, 2`."""
    if isinstance(before.value, RealSet) and isinstance(item, Scalar):
        excluded = real_sets.complement(before.value).intervals
        if len(excluded) != 1 or excluded[0].low != excluded[0].high:
            raise Unsupported("a bare number after an inequality")
        return Named(before.names, real_sets.complement(real_sets.require_real_set(item, budget)))
    return Named(before.names, item)


def _conditions(values: Sequence[Value], separators: Sequence[str], budget: Budget) -> RealSet:
    """Combines conditions on one variable.

    "and" binds tighter than "or". A comma is "and", unless nothing could then be left.
    """
    groups = [[real_sets.require_real_set(values[0], budget)]]
    for value, separator in zip(values[1:], separators, strict=True):
        if separator == "or":
            groups.append([])
        groups[-1].append(real_sets.require_real_set(value, budget))
    parts = []
    for group in groups:
        common = real_sets.intersection(group, budget)
        parts += group if not common.intervals and "and" not in separators else [common]
    return real_sets.union(parts, budget)


def _several_solutions(named: Sequence[Named], names: list[str]) -> Named:
    """Reads `x = 1, y = 2 or x = 3, y = 4` as pairs of values."""
    solutions = []
    for start in range(0, len(named), len(names)):
        solution = {item.names[0]: item.value for item in named[start : start + len(names)]}
        if len(solution) != len(names):
            raise Unsupported("assignments that do not form whole solutions")
        solutions.append(Tuple(tuple(solution[name] for name in sorted(names)), "()"))
    return Named(tuple(sorted(names)), Collection(tuple(solutions), counts_repeats=False))
