"""Answers that leave the work undone: a copy of the problem's expression, or arithmetic that is not worked out."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache

from evaluator.scoring.judging.options import is_letter
from evaluator.scoring.prose.values import formulas_of
from evaluator.verifier.parse.tree import ONE, Node, in_order, number, variables, walk
from evaluator.verifier.values.answers import syntax_tree

Matches = Callable[[str], object]  # whether a text has the reference's value

_LONGEST_PROBLEM = 8000
_MOST_FORMULAS = 64
_OPERATIONS = {"plus": "+", "minus": "-", "times": "*", "multiplied by": "*", "divided by": "/", "x": "*"}
_IN_WORDS = re.compile(rf"(?<=\d)\$? ({'|'.join(_OPERATIONS)}) \$?(?=\d)")
_SIDES = re.compile(r"(?<![<>!])=|\\approx|≈")
_POWER = ("power", "number", "number")
_MIXED = ("add", "multiply", "invert", "number", "number", "number")
_NO_WORK = ("negate", "invert", "unit", "degrees", "percent", "currency", "base", "set", "choice")
_RATIONAL = ("number", "add", "multiply", "negate", "invert")
_SCALE = re.compile(r"1(?:000){2,}")  # as in "2 million"
_PLAIN_NUMBER = re.compile(
    r"\s*+(\\?[$€£¥₹])?-?(?:[\d.,]++(?:\\?%|/\d++)?|\d*+\\[dt]?frac\s*+(?:\{\d++\}|\d){2})\s*+"
)


def restates_problem(reference: str, answer: str, problem: str, matches: Matches) -> bool:
    """Returns whether an answer with the reference's value is a copy.

    It is, if it holds a formula of the problem that the reference does not hold, and either that formula has the
    value too or the answer has arithmetic left to do.
    """
    if not problem or reference == answer or answer.isdecimal():
        return False
    given = _tree(answer)
    wanted = _tree(reference)
    if given is None or given == wanted:
        return False
    for text, formula in _formulas(problem):
        # An equation or inequality is still unsolved while one of its sides stands in the answer.
        sides = [side for side in formula.args if side.args] if formula.op == "relation" else []
        parts = [part for part in (formula, *sides) if not (wanted and _holds(wanted, part))]
        if _holds_any(given, parts) and (
            matches(text) or (formula.args and has_work_left(reference, answer, matches))
        ):
            # Working is no copy, as in `17 \cdot 23 = 391`, if another side is right without it.
            steps = [(step, _tree(step)) for step in _SIDES.split(answer)]
            return not any(tree and not _holds_any(tree, parts) and matches(step) for step, tree in steps)
    return False


def has_work_left(reference: str, answer: str, matches: Matches) -> bool:
    """Returns whether an answer has clearly more arithmetic to do than the reference. Its simplest side counts."""
    if answer == reference or answer.isdecimal() or is_letter(reference) or not (wanted := _work(reference)):
        return False
    sides = [side for side in _SIDES.split(answer) if side == answer or matches(side)] or [answer]
    is_whole = reference.removeprefix("-").isdecimal()
    return all((_work(side, counts_divisors=is_whole) or 0) > 1.5 * wanted for side in sides)


def _work(text: str, *, counts_divisors: bool = False) -> int | None:
    """Counts a text's numbers, letters and functions. A fraction or a root is one, and a coefficient none."""

    def count(tree: Node) -> int:
        if _is_numeral(tree) or not tree.args:
            return 1
        if tree.op == "invert" and tree.args[0].op == "number":
            return counts_divisors and tree.args[0] != ONE
        if tree.op == "relation" and tree.args[0].op == "symbol":  # A name is no work.
            return sum(map(count, tree.args[1:]))
        if tree.op == "multiply":
            factors = _factors(tree)
            numbers = [each for each in factors if each.op == "number"]
            is_scaled = any(_SCALE.fullmatch(each.text) for each in numbers[1:])
            has_rest = any(
                each.op not in _RATIONAL for part in factors if part.op != "add" for each in walk(part)
            )
            return sum(map(count, factors)) - bool(numbers and has_rest) - is_scaled
        is_function = len(tree.args) == 1 and tree.op not in _NO_WORK and not variables(tree)
        return is_function + sum(map(count, tree.args))

    return None if (tree := syntax_tree(text)) is None else count(tree)


def _factors(tree: Node) -> list[Node]:
    is_product = tree.op in ("multiply", "negate")
    return [each for part in tree.args for each in _factors(part)] if is_product else [tree]


def _is_numeral(tree: Node) -> bool:
    ops = tuple(part.op for part in walk(tree) if part.op != "negate")
    is_scientific = ops in (_POWER, ("multiply", *_POWER, "number")) and any(
        part.op == "power" and part.args[0] == number(10) for part in walk(tree)
    )
    return is_scientific or ops == _MIXED


@lru_cache(maxsize=1024)
def _formulas(problem: str) -> list[tuple[str, Node]]:
    """Returns the problem's formulas and their sides. A plain number counts only if it is the only one."""
    problem = _IN_WORDS.sub(lambda found: f" {_OPERATIONS[found[1]]} ", problem[-_LONGEST_PROBLEM:])
    texts = list(formulas_of(problem).values())[-_MOST_FORMULAS:]
    parts = dict.fromkeys(part for text in texts for part in (text, *_SIDES.split(text)))
    return [
        (part, tree)
        for part in parts
        if not ((plain := _PLAIN_NUMBER.fullmatch(part)) and (plain[1] or len(texts) > 1))
        and (tree := _tree(part))
    ]


def _tree(text: str) -> Node | None:
    tree = syntax_tree(text)
    return None if tree is None else in_order(tree)


def _holds_any(tree: Node, parts: list[Node]) -> bool:
    return any(_holds(tree, part) for part in parts)


def _holds(tree: Node, part: Node) -> bool:
    """Returns whether a tree contains a part.

    A sum or a product is also held by a longer one that has all of its terms.
    """
    terms = Counter(part.args) if part.op in ("add", "multiply") else None
    return any(
        each == part or (terms and each.op == part.op and terms <= Counter(each.args)) for each in walk(tree)
    )
