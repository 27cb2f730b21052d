"""What an answer means: one of these types."""

from dataclasses import dataclass

from evaluator.scoring.verifier.tree import Node
from evaluator.scoring.verifier.units import NO_UNIT, Unit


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


Value = (
    Scalar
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
