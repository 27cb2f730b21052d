"""Reading a tree of arithmetic as a scalar, with its unit taken off."""

from evaluator.verifier.lex.units import DEGREES, read_unit
from evaluator.verifier.lex.vocabulary import FUNCTIONS, TRIGONOMETRIC
from evaluator.verifier.limits import Unsupported
from evaluator.verifier.parse.tree import (
    CALCULUS,
    DOTS,
    INFINITY,
    MINUS_INFINITY,
    PI,
    Node,
    node,
    number,
    over,
)
from evaluator.verifier.values.types import Scalar

_ARITHMETIC = frozenset(
    {
        "number",
        "symbol",
        "constant",
        "add",
        "multiply",
        "negate",
        "invert",
        "power",
        "double_factorial",
        "conjugate",
        *("sum", "prod", "index", "max", "min"),
        *CALCULUS,
        *FUNCTIONS.values(),
    }
)


def read_scalar(tree: Node) -> Scalar:
    if tree in (INFINITY, MINUS_INFINITY):
        return Scalar(tree)
    if tree == DOTS:
        raise Unsupported("dots that stand for no certain numbers")
    marks: list[str] = []
    words: list[str] = []
    if tree.op == "unit":
        words = tree.text.split()
        tree = tree.args[0]
    if bare := _without_percent(tree):
        marks = ["percent"]
        tree = bare
    tree = _plain(tree, marks, in_angle=False)
    if len(set(marks)) > 1:
        raise Unsupported(f"a mix of {' and '.join(sorted(set(marks)))}")
    unit = read_unit(words)
    return Scalar(tree, unit | {(mark, 1) for mark in marks} if marks else unit)


def _without_percent(tree: Node) -> Node | None:
    r"""Returns the tree less a final percent sign that governs all of it, as in `-50/3\%`."""
    if tree.op == "percent":
        return tree.args[0]
    if tree.op in ("negate", "multiply", "invert") and (last := _without_percent(tree.args[-1])):
        return Node(tree.op, (*tree.args[:-1], last))
    return None


def _plain(tree: Node, marks: list[str], in_angle: bool) -> Node:
    if not tree.args and tree.op in _ARITHMETIC:
        return tree
    if tree.op == "integral":  # Its limits may be infinite.
        infinite = (INFINITY, MINUS_INFINITY)
        return node(
            "integral", *(arg if arg in infinite else _plain(arg, marks, in_angle) for arg in tree.args)
        )
    in_angle = in_angle or tree.op in TRIGONOMETRIC
    if in_angle and tree.op == "unit" and read_unit(tree.text.split()) == DEGREES:
        tree = node("degrees", *tree.args)
    if tree.op not in _ARITHMETIC and tree.op not in ("degrees", "currency", "percent"):
        raise Unsupported(f"{tree.op.replace('_', ' ')} inside arithmetic")
    args = tuple(_plain(arg, marks, in_angle) for arg in tree.args)
    if tree.op == "percent":
        return over(args[0], number(100))
    if tree.op == "degrees" and in_angle:
        return node("multiply", args[0], over(PI, number(180)))
    if tree.op in ("degrees", "currency"):
        marks.append(tree.text or "degree")
        return args[0]
    return Node(tree.op, args)
