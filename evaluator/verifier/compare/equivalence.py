"""Comparing two typed values."""

import re
from collections import Counter
from collections.abc import Sequence

from evaluator.verifier.compare.equations import same_condition
from evaluator.verifier.compare.outcome import Decision, all_of
from evaluator.verifier.compare.scalars import ScalarComparison, is_short_integer
from evaluator.verifier.lenient.tolerance import Tolerance
from evaluator.verifier.lex.vocabulary import MONTHS
from evaluator.verifier.limits import Budget, OutOfWork, Unsupported
from evaluator.verifier.numeric.identity import agree
from evaluator.verifier.parse.tree import (
    Node,
    minus,
    node,
    number,
    over,
)
from evaluator.verifier.values.assignments import are_roots, as_assignment, as_condition, entries, named_like
from evaluator.verifier.values.real_sets import as_real_set
from evaluator.verifier.values.types import (
    Choice,
    Collection,
    Condition,
    Matrix,
    Named,
    Numeral,
    Qualified,
    Ratio,
    RealSet,
    Residue,
    Scalar,
    Time,
    Tuple,
    Value,
    Words,
)

# Each rule below is written once, for the earlier type on the left.
_ORDER = (
    Qualified,
    Choice,
    Named,
    Residue,
    Condition,
    RealSet,
    Collection,
    Matrix,
    Tuple,
    Time,
    Ratio,
    Numeral,
    Words,
    Scalar,
)


_UNLIKE = Decision(False, "kind")


class Comparer:
    def __init__(self, tolerance: Tolerance = "none", roundings: frozenset[str] = frozenset()) -> None:
        """`roundings` are the reference's numbers, as they are spelt."""
        self._budget = Budget()
        self._scalars = ScalarComparison(self._budget, tolerance, roundings)

    def answers(self, left: Value, right: Value) -> Decision:
        """Compares two whole answers. Here a lone value also matches a list of one."""
        if isinstance(right, Collection) and not isinstance(left, Collection):
            left, right = right, left
        if isinstance(left, Collection) and not isinstance(
            right, Collection | RealSet | Named | Choice | Qualified
        ):
            right = Collection((right,), counts_repeats=True)
        return self.values(left, right)

    def values(self, left: Value, right: Value) -> Decision:
        self._budget.spend()
        if type(left) is Scalar and type(right) is Scalar:
            return self._scalars.values(left, right)
        if _ORDER.index(type(left)) > _ORDER.index(type(right)):
            left, right = right, left
        if (
            is_sentence(left) != is_sentence(right)
            and type(left) is not type(right)
            and type(left) not in (Choice, Named)
        ):
            raise Unsupported("a number inside a sentence")
        match left, right:
            case Qualified(), Qualified() if left.condition == right.condition:
                return self.answers(left.value, right.value)
            case Qualified(), _:
                raise Unsupported("a condition that the other side does not have")
            case Residue(), Residue() if self._scalars.trees(left.modulus, right.modulus).is_same:
                turns = over(minus(left.tree, right.tree), left.modulus)
                return Decision(agree(turns, node("floor", turns), self._budget), "congruence")
            case Residue(), _:
                raise Unsupported("a modulus that the other side does not have")
            case Choice(), _:
                return self._choice(left, right)
            case Named(), _:
                return self._named(left, right)
            case Condition(), Condition():
                return self._conditions(left, right)
            case Condition(), RealSet() | Tuple() if left.relation != "=":
                raise Unsupported("an inequality that cannot be solved")
            case RealSet(), _:
                other = as_real_set(right, self._budget)
                return _UNLIKE if other is None else self._real_sets(left, other)
            case Collection(), Collection():
                return self._unordered(left, right)
            case Matrix(), Matrix():
                if [len(row) for row in left.rows] != [len(row) for row in right.rows]:
                    return Decision(False, "matrix")
                return self._ordered(_cells(left), _cells(right), "matrix")
            case Matrix(), Tuple() if 1 in (len(left.rows), len(left.rows[0])) and right.brackets not in (
                "(]",
                "[)",
            ):
                return self._ordered(_cells(left), right.items, "vector")
            case Tuple(), Tuple():
                # With two entries the brackets may be an interval's ends.
                kinds = {side.brackets.replace("<>", "()") for side in (left, right)}
                if len(left.items) == 2 and len(kinds) > 1:
                    return Decision(False, "tuple")
                return self._ordered(left.items, right.items, "tuple")
            case Time(), Time():
                return Decision(_same_time(left, right), "time")
            case Time(), Ratio(as_time=Time() as time):
                return Decision(_same_time(left, time), "time")
            case Time(), Scalar():
                return Decision(
                    not left.minute and not left.second and spelling_of(right) == str(left.hour), "time"
                )
            case Ratio(), Ratio():
                return self._ratios(left, right)
            case Numeral(), Numeral() if left.base and right.base:
                return Decision(
                    (_trimmed(left.digits), left.base) == (_trimmed(right.digits), right.base), "base"
                )
            case Numeral(), Numeral() | Scalar() | Words():
                digits = right.digits if isinstance(right, Numeral) else spelling_of(right).upper()
                has_base = left.base or (isinstance(right, Numeral) and right.base)
                return Decision(
                    _trimmed(left.digits) == _trimmed(digits), "base_omitted" if has_base else "word"
                )
            case Words(), Words():
                return Decision(left == right, "word")
            case Words(), Scalar():
                return Decision(spelling_of(left) == spelling_of(right).casefold(), "word")
        return _UNLIKE

    def _real_sets(self, left: RealSet, right: RealSet) -> Decision:
        shapes = (
            [(part.includes_low, part.includes_high) for part in side.intervals] for side in (left, right)
        )
        if next(shapes) != next(shapes):
            return Decision(False, "real_set")
        first, second = (
            [Scalar(end) for part in side.intervals for end in (part.low, part.high)]
            for side in (left, right)
        )
        return self._ordered(first, second, "real_set")

    def _choice(self, left: Choice, right: Value) -> Decision:
        letter = right.letter if isinstance(right, Choice) else spelling_of(right).upper()
        if len(letter) == 1 and letter.isalpha():
            return Decision(left.letter == letter, "choice")
        if left.has_unread_text:
            raise Unsupported("an option whose text cannot be read")
        return _UNLIKE if left.content is None else self.answers(left.content, right)

    def _named(self, left: Named, right: Value) -> Decision:
        if isinstance(right, Collection) and (assigned := as_assignment(right)):
            if isinstance(left.value, Collection) and len(left.names) == 1 and are_roots(assigned.names):
                return self.answers(left.value, Collection(tuple(entries(assigned)), counts_repeats=True))
            right = assigned
        if isinstance(right, Named):
            right = right if left.names == right.names else named_like(right, left)
            if left.names == right.names:
                return self.answers(left.value, right.value)
            if sorted(left.names) == sorted(right.names) and len(entries(left)) == len(entries(right)) == len(
                left.names
            ):
                by_name = dict(zip(right.names, entries(right), strict=True))
                return self._ordered(entries(left), [by_name[name] for name in left.names], "tuple")
        if (
            isinstance(left.value, Collection)
            and isinstance(right, Collection)
            and any(isinstance(item, Condition) for item in right.items)
        ):  # Each value is an equation, as in y = \pm 2x.
            equations = tuple(Named(left.names, item) for item in left.value.items)
            return self._as_sets(Collection(equations, left.value.counts_repeats), right)
        if not isinstance(right, Named | Condition):
            return self.answers(left.value, right)
        first, second = as_condition(left), right if isinstance(right, Condition) else as_condition(right)
        if first and second:
            return self._conditions(first, second)
        return self.values(left.value, right) if isinstance(right, Condition) else Decision(False, "equation")

    def _conditions(self, left: Condition, right: Condition) -> Decision:
        return Decision(
            same_condition(left, right, self._budget), "equation" if left.relation == "=" else "inequality"
        )

    def _ratios(self, left: Ratio, right: Ratio) -> Decision:
        if len(left.terms) != len(right.terms):
            return Decision(False, "ratio")
        if left.terms == right.terms:
            return Decision(True, "ratio")
        zeros = [[agree(term, number(0), self._budget) for term in side.terms] for side in (left, right)]
        if zeros[0] != zeros[1] or all(zeros[0]):
            return Decision(False, "ratio")
        pivot = zeros[0].index(False)
        is_same = all(
            agree(
                node("multiply", a, right.terms[pivot]), node("multiply", b, left.terms[pivot]), self._budget
            )
            for a, b in zip(left.terms, right.terms, strict=True)
        )
        if is_same and left.as_time and right.as_time:
            raise Unsupported("values that are equal as ratios but not as times")
        return Decision(is_same, "ratio")

    def _ordered(self, left: Sequence[Value], right: Sequence[Value], method: str) -> Decision:
        if len(left) != len(right):
            return Decision(False, method)
        return all_of((self._attempt(a, b) for a, b in zip(left, right, strict=True)), method)

    def _unordered(self, left: Collection, right: Collection) -> Decision:
        for one, other in ((left, right), (right, left)):
            if not (assigned := as_assignment(one)):
                continue
            if len(other.items) == 1 and isinstance(other.items[0], Tuple):  # x = 1, y = 2 against (1, 2)
                return self.values(assigned.value, other.items[0])
            if not are_roots(assigned.names) and not any(isinstance(item, Named) for item in other.items):
                in_order = self._ordered(entries(assigned), other.items, "tuple")
                if not in_order.is_same and self._as_sets(left, right).is_same:
                    raise Unsupported("named values in another order than the list's")
                return in_order
        return self._as_sets(left, right)

    def _as_sets(self, left: Collection, right: Collection) -> Decision:
        if all(isinstance(item, Scalar) and is_short_integer(item.tree) for item in left.items + right.items):
            tally = Counter if left.counts_repeats and right.counts_repeats else set
            if tally(left.items) == tally(right.items):  # A long range would use up the budget.
                return Decision(True, "set")
        if not (left.counts_repeats and right.counts_repeats):
            pairs = ((left, right), (right, left))
            return all_of(
                (self._find(item, list(other.items)) for one, other in pairs for item in one.items), "set"
            )
        if len(left.items) != len(right.items):
            return Decision(False, "set")
        unmatched = list(right.items)
        return all_of((self._find(item, unmatched) for item in left.items), "set")

    def _find(self, item: Value, candidates: list[Value]) -> Decision | Unsupported:
        """Takes the item's match out of the candidates. One spelt alike is tried first."""
        self._budget.spend(len(candidates) // 4)
        result: Decision | Unsupported = _UNLIKE
        for candidate in sorted(candidates, key=lambda candidate: candidate != item):
            attempt = self._attempt(item, candidate)
            if isinstance(attempt, Unsupported):
                result = attempt
            elif attempt.is_same:
                candidates.remove(candidate)
                return attempt
        return result

    def _attempt(self, left: Value, right: Value) -> Decision | Unsupported:
        try:
            return self.values(left, right)
        except OutOfWork:
            raise
        except Unsupported as error:
            return error


def is_sentence(value: Value) -> bool:
    if not isinstance(value, Words) or (len(value.words) == 2 and value.words[0] in MONTHS):
        return False
    return len(value.words) > 1 and any(map(str.isdigit, "".join(value.words)))


def _cells(matrix: Matrix) -> list[Value]:
    return [cell for row in matrix.rows for cell in row]


def spelling_of(value: Value) -> str:
    """Returns the characters of a value that is only letters and digits side by side, and else ""."""

    def spell(tree: Node) -> str:
        if tree.op == "negate":
            return "-" + spell(tree.args[0])
        if tree.op == "multiply" and not any(part.op == "number" for part in tree.args[1:]):
            return "".join(map(spell, tree.args))
        return tree.text or "?"

    text = (
        "".join(value.words)
        if isinstance(value, Words)
        else spell(value.tree)
        if isinstance(value, Scalar)
        else ""
    )
    return "" if "?" in text else text


def _trimmed(digits: str) -> str:
    return re.sub(r"^(-?)0+(?=.)", r"\1", digits.rstrip("0").rstrip(".") if "." in digits else digits)


def _same_time(left: Time, right: Time) -> bool:
    def hour(time: Time) -> int:
        return (
            time.hour % 12 + 12 * (time.meridiem == "pm") if time.meridiem in ("am", "pm") else time.hour % 24
        )

    # With no a.m. or p.m. on one side, it is left out of the question, as a unit is.
    hours = (hour(left), hour(right)) if left.meridiem and right.meridiem else (left.hour, right.hour)
    return hours[0] == hours[1] and (left.minute, left.second) == (right.minute, right.second)
