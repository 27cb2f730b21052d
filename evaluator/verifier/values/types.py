"""What an answer means: one of these types."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

from evaluator.verifier.lex.units import NO_UNIT, Unit
from evaluator.verifier.parse.tree import Node, rewrite, variables


@dataclass(frozen=True)
class Scalar:
    """A number or an expression."""

    tree: Node
    unit: Unit = NO_UNIT


@dataclass(frozen=True)
class Words:
    words: tuple[str, ...]


@dataclass(frozen=True)
class Choice:
    letter: str
    content: "Value | None"
    has_unread_text: bool = False


@dataclass(frozen=True)
class Numeral:
    digits: str
    base: int | None


@dataclass(frozen=True)
class Time:
    hour: int
    minute: int
    second: int
    meridiem: str  # "am", "pm", "24" if the spelling shows a 24-hour clock, or ""


@dataclass(frozen=True)
class Ratio:
    terms: tuple[Node, ...]
    as_time: Time | None  # 12:30 can be either


@dataclass(frozen=True)
class Tuple:
    """With two entries it may be an interval, which only the other side can show."""

    items: tuple["Value", ...]
    brackets: str


@dataclass(frozen=True)
class Matrix:
    rows: tuple[tuple["Value", ...], ...]


@dataclass(frozen=True)
class Collection:
    """A set, or a bare list. In a list with commas a repeated entry counts twice."""

    items: tuple["Value", ...]
    counts_repeats: bool


@dataclass(frozen=True)
class Interval:
    low: Node
    high: Node
    includes_low: bool
    includes_high: bool


@dataclass(frozen=True)
class RealSet:
    """Disjoint intervals in ascending order. A single point is a closed interval."""

    intervals: tuple[Interval, ...]


@dataclass(frozen=True)
class Named:
    r"""`x = 3`, `f(x) = 2x`, `(x, y) = (1, 2)`, `x \in [0, 1]`, or `x > 2` as the set that it describes."""

    names: tuple[str, ...]
    value: "Value"


@dataclass(frozen=True)
class Condition:
    """`difference relation 0`, where the relation is `=`, `!=`, `<` or `<=`."""

    difference: Node
    relation: str


@dataclass(frozen=True)
class Residue:
    """All the integers that are congruent to one."""

    tree: Node
    modulus: Node


@dataclass(frozen=True)
class Qualified:
    """A value with a condition after it, as in `2a for some a > 0`. The condition is kept as it was spelt."""

    value: "Value"
    condition: tuple[str, ...]


Value = (
    Scalar
    | Residue
    | Qualified
    | Words
    | Choice
    | Numeral
    | Time
    | Ratio
    | Tuple
    | Matrix
    | Collection
    | RealSet
    | Named
    | Condition
)


def parts_of(value: Any) -> Iterator[Any]:
    """Yields a value, the values inside it, and their trees."""
    yield value
    if not isinstance(value, Node):
        for part in (
            value if isinstance(value, tuple) else vars(value).values() if is_dataclass(value) else ()
        ):
            yield from parts_of(part)


def variables_in(value: Value) -> set[str]:
    if isinstance(value, Scalar):
        return set(variables(value.tree))
    return {name for part in parts_of(value) if isinstance(part, Node) for name in variables(part)}


def names_in(value: Value) -> set[str]:
    """Returns a value's variables, and the names that it gives."""
    return variables_in(value).union(*(part.names for part in parts_of(value) if isinstance(part, Named)))


def rewritten(value: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to every node of a value's trees and to every value in it, from the leaves up."""
    if isinstance(value, Node):
        return rewrite(value, change)
    if isinstance(value, tuple):
        return tuple(rewritten(part, change) for part in value)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    return change(replace(value, **{name: rewritten(part, change) for name, part in vars(value).items()}))


def renamed(value: Value, trees: Mapping[str, Node]) -> Value:
    """Puts trees in the place of variables. Where the tree is a symbol, a name changes too."""

    def change(part: Any) -> Any:
        if isinstance(part, Named):
            names = (trees[name].text or name if name in trees else name for name in part.names)
            return Named(tuple(names), part.value)
        return trees.get(part.text, part) if isinstance(part, Node) and part.op == "symbol" else part

    result: Value = rewritten(value, change)
    return result
