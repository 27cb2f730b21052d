"""An answer that only copies the expression which the problem asks to work out."""

import re
from collections import Counter
from functools import lru_cache

from evaluator.scoring.prose.sentences import sentences
from evaluator.scoring.rules import ScoringRules
from evaluator.verifier import verify
from evaluator.verifier.parse.tree import Node, in_order, variables, walk
from evaluator.verifier.values.answers import syntax_tree

_LONGEST_PROBLEM = 8000
_MOST_FORMULAS = 64
_OPERATIONS = {"plus": "+", "minus": "-", "times": "*", "multiplied by": "*", "divided by": "/", "x": "*"}
_IN_WORDS = re.compile(rf"(?<=\d)\$? ({'|'.join(_OPERATIONS)}) \$?(?=\d)")
_SIDES = re.compile(r"(?<![<>!])=|\\approx|≈")
_PLAIN_NUMBER = re.compile(r"\s*+-?(?:[\d.,]++(?:\\?%|/\d++)?|\d*+\\[dt]?frac\s*+(?:\{\d++\}|\d){2})\s*+")


def restates_problem(reference: str, answer: str, problem: str, rules: ScoringRules) -> bool:
    """Returns whether an answer with the reference's value is a copy.

    It is, if it holds a formula of the problem that has that value too, and that the reference does not hold.
    """
    if not problem or reference == answer or answer.isdecimal():
        return False
    given, wanted = _tree(answer), _tree(reference)
    if given is None or given == wanted:
        return False

    def matches(text: str) -> bool:
        return bool(verify(reference, text, rules.tolerance, rules.generous))

    for text, formula in _formulas(problem):
        # An equation or inequality is still unsolved while one of its sides stands in the answer.
        sides = (
            [side for side in formula.args if side.args and variables(side)]
            if formula.op == "relation"
            else []
        )
        parts = [part for part in (formula, *sides) if not (wanted and _holds(wanted, part))]
        if _holds_any(given, parts) and matches(text):
            # Working is no copy, as in `17 \cdot 23 = 391`, if another side is right without it.
            steps = [(step, _tree(step)) for step in _SIDES.split(answer)]
            return not any(tree and not _holds_any(tree, parts) and matches(step) for step, tree in steps)
    return False


@lru_cache(maxsize=1024)
def _formulas(problem: str) -> list[tuple[str, Node]]:
    """Returns the problem's formulas and their sides. A plain number counts only if it is the only one."""
    problem = _IN_WORDS.sub(lambda found: f" {_OPERATIONS[found[1]]} ", problem[-_LONGEST_PROBLEM:])
    texts = [problem[slice(*each.span)] for sentence in sentences(problem) for each in sentence.formulas][
        -_MOST_FORMULAS:
    ]
    parts = dict.fromkeys(part for text in texts for part in (text, *_SIDES.split(text)))
    return [
        (part, tree)
        for part in parts
        if (len(texts) == 1 or not _PLAIN_NUMBER.fullmatch(part)) and (tree := _tree(part))
    ]


def _tree(text: str) -> Node | None:
    tree = syntax_tree(text)
    return None if tree is None else in_order(tree)


def _holds_any(tree: Node, parts: list[Node]) -> bool:
    return any(_holds(tree, part) for part in parts)


def _holds(tree: Node, part: Node) -> bool:
    """A sum or a product is also held by a longer one that has all of its terms."""
    terms = Counter(part.args) if part.op in ("add", "multiply") else None
    return any(
        each == part or (terms and each.op == part.op and terms <= Counter(each.args)) for each in walk(tree)
    )
