"""Keys of which two equivalent answers share one, so that a vote need not compare every pair."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import lru_cache

from evaluator.verifier.compare.equations import as_fraction
from evaluator.verifier.compare.equivalence import spelling_of
from evaluator.verifier.limits import Budget, Unsupported
from evaluator.verifier.numeric.evaluation import is_exact
from evaluator.verifier.numeric.identity import scatter
from evaluator.verifier.numeric.zero_test import value_of
from evaluator.verifier.parse.tree import INFINITY, Node, node, variables, walk
from evaluator.verifier.values.answers import read
from evaluator.verifier.values.assignments import as_condition
from evaluator.verifier.values.real_sets import as_real_set
from evaluator.verifier.values.types import (
    Choice,
    Collection,
    Condition,
    Matrix,
    Named,
    Numeral,
    Ratio,
    RealSet,
    Scalar,
    Time,
    Tuple,
    Value,
    Words,
)


@lru_cache(maxsize=8192)
def buckets(answer: str) -> frozenset[Hashable]:
    reading = read(answer)
    keys: set[Hashable] = {("text", reading.spelling or answer)}
    if reading.value is not None:
        with suppress(Unsupported):  # What is too large to evaluate matches only by its spelling.
            for key in _keys(reading.value, Budget()):
                keys.add(key)
    return frozenset(keys)


def _keys(value: Value, budget: Budget) -> Iterator[Hashable]:
    match value:
        case Scalar(tree):
            if spelling := spelling_of(value):
                yield spelling.casefold().lstrip("0")
            yield from (tree, frozenset(_numbers(value, budget)))
            if tree.op == "multiply" and variables(tree.args[-1]):  # The last letter may be a unit.
                yield frozenset([_rounded(_number(node("multiply", *tree.args[:-1]), budget))])
        case Words():
            yield spelling_of(value)
        case Choice(letter, content):
            yield letter.casefold()
            yield from _keys(content, budget) if content else ()
        case Numeral(digits):
            yield digits.casefold().strip("0.")
            yield digits.casefold().lstrip("0")
        case Time(hour, minute):
            yield from (str(hour).lstrip("0"), (hour % 12, minute))
        case Ratio(terms, as_time):
            yield from _keys(as_time, budget) if as_time else ()
            sizes = [_number(term, budget) for term in terms]
            yield tuple(_rounded(size / next(filter(None, sizes), 1)) for size in sizes)
        case Condition(difference):
            for tree in (difference, as_fraction(difference, budget)[0]):  # A constant factor cancels.
                yield "condition", _rounded(_number(tree, budget) / (_number(tree, budget, 1) or 1))
        case Named(_, inner):
            yield from _keys(inner, budget)
            yield from _keys(condition, budget) if (condition := as_condition(value)) else ()
        case _:
            yield frozenset(_numbers(value, budget))
            if isinstance(value, Collection) and value.items:
                if all(item == value.items[0] for item in value.items):
                    yield from _keys(value.items[0], budget)
                elif reals := as_real_set(value, budget):
                    yield frozenset(_numbers(reals, budget))


def _numbers(value: Value, budget: Budget) -> Iterator[str]:
    match value:
        case Scalar(tree) if INFINITY not in walk(tree):
            yield _rounded(_number(tree, budget))
        case Named(_, inner):
            yield from _numbers(inner, budget)
        case Tuple(items) | Collection(items):
            for item in items:
                yield from _numbers(item, budget)
        case Matrix(rows):
            yield from _numbers(Tuple(sum(rows, ()), "()"), budget)
        case RealSet(intervals):
            ends = tuple(Scalar(end) for interval in intervals for end in (interval.low, interval.high))
            yield from _numbers(Tuple(ends, "()"), budget)


def _number(tree: Node, budget: Budget, round_: int = 0) -> complex:
    """Returns 0 for what has no value at the point, or is past a float's range."""
    with suppress(Unsupported, OverflowError):
        value = value_of(tree, budget, {name: scatter(name, round_) for name in variables(tree)})
        return int(value.p) / int(value.q) if is_exact(value) else complex(value)
    return 0


def _rounded(number: complex) -> str:
    return f"{number.real + 0:.12g} {number.imag + 0:.12g}"
