"""Values that have names: which order they stand in, and when two names are the same."""

import re
from collections.abc import Iterable, Sequence

from evaluator.verifier.lex.vocabulary import GREEK
from evaluator.verifier.parse.tree import INFINITY, MINUS_INFINITY, minus, symbol
from evaluator.verifier.values.types import (
    Collection,
    Condition,
    Named,
    Scalar,
    Tuple,
    Value,
    renamed,
    variables_in,
)

_COORDINATES = ("xyz", "abcdef", "hk", "mn", "pqrs", "uvw", ("r", "theta", "z"))
_SEQUENCES = ("a", "b", "c", "u", "v", "F", "S", "T")
_APPLIED = re.compile(r"([^(]+)\((.+)\)|(.+_)([ijkmn])")


def entries(named: Named) -> Sequence[Value]:
    return named.value.items if isinstance(named.value, Tuple) else (named.value,)


def as_assignment(collection: Collection) -> Named | None:
    """Returns `y = 2, x = 1` as `(x, y) = (1, 2)`. Only coordinates have an order other than the written one."""
    named = [item for item in collection.items if isinstance(item, Named) and len(item.names) == 1]
    names = {item.names[0] for item in named}
    if not collection.counts_repeats or len(names) != len(collection.items):
        return None
    if any(names <= set(run) for run in _COORDINATES) or _stem(names):
        named.sort(key=lambda item: (len(item.names[0]) if _stem(names) else 0, item.names))
    return Named(tuple(item.names[0] for item in named), Tuple(tuple(item.value for item in named), "()"))


def are_roots(names: Sequence[str]) -> bool:
    """Returns whether the names only count solutions, as x_1 and x_2 do, and a_1 and a_2 or x_0 and x_5 do not."""
    stem = _stem(names)
    return stem not in ("", *_SEQUENCES) and set(names) == {f"{stem}_{n + 1}" for n in range(len(names))}


def _stem(names: Iterable[str]) -> str:
    stems = {name.partition("_")[:2] for name in names}
    return min(stems)[0] if len(stems) == 1 and min(stems)[1] else ""


def as_condition(named: Named) -> Condition | None:
    value = named.value
    if len(named.names) == 1 and isinstance(value, Scalar) and value.tree not in (INFINITY, MINUS_INFINITY):
        return Condition(minus(symbol(named.names[0]), value.tree), "=")
    return None


def named_like(named: Named, model: Named) -> Named:
    """Returns `f(m) = m` as `f(n) = n`, or `y(x) = x` as `y = x`, if that is how the model names it."""
    if len(named.names) != 1 or len(model.names) != 1:
        return named
    (function, bound) = _applied(named.names[0])
    (model_function, model_bound) = _applied(model.names[0])
    if function != model_function:
        return named
    if not (bound and model_bound):
        return Named(model.names, named.value)
    is_captured = (variables_in(named.value) - set(bound)) & set(model_bound)
    if len(bound) != len(model_bound) or is_captured:
        return named
    return Named(model.names, renamed(named.value, dict(zip(bound, map(symbol, model_bound), strict=True))))


def _applied(name: str) -> tuple[str, list[str]]:
    """Returns a function's name and its variables. A capital is a point or an event, and no variable."""
    if found := _APPLIED.fullmatch(name):
        bound = (found[2] or found[4]).split(",")
        if len(set(bound)) == len(bound) and all(
            each in GREEK or re.fullmatch("[a-z]", each) for each in bound
        ):
            return found[1] or found[3], bound
    return name, []
