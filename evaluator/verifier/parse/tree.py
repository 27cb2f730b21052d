"""The syntax tree of an answer."""

from collections.abc import Callable, Iterator
from typing import NamedTuple


class Node(NamedTuple):
    op: str
    args: tuple["Node", ...] = ()
    text: str = ""


def node(op: str, *args: Node) -> Node:
    return Node(op, args)


def number(value: object) -> Node:
    """Makes the node of an unsigned integer or decimal, kept as it was spelt."""
    return Node("number", text=str(value))


def symbol(name: str) -> Node:
    return Node("symbol", text=name)


def minus(left: Node, right: Node) -> Node:
    return node("add", left, node("negate", right))


def over(numerator: Node, denominator: Node) -> Node:
    return node("multiply", numerator, node("invert", denominator))


def rational(numerator: object, denominator: object = 1) -> Node:
    size = over(number(str(numerator).lstrip("-")), number(denominator))
    return node("negate", size) if str(numerator).startswith("-") else size


ZERO = number(0)
ONE = number(1)
PI = Node("constant", text="pi")
INFINITY = Node("infinity")
MINUS_INFINITY = node("negate", INFINITY)
DOTS = Node("dots")
# These have no value that can be computed, and are compared by their parts.
CALCULUS = frozenset({"series", "integral", "dots", "antiderivative"})


def walk(tree: Node) -> Iterator[Node]:
    pending = [tree]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(current.args)


def variables(tree: Node) -> set[str]:
    found = set()
    pending = [tree]
    for part in pending:
        if part.args:
            pending += part.args
        elif part.op == "symbol":
            found.add(part.text)
    return found


def is_calculus(tree: Node) -> bool:
    return any(part.op in CALCULUS for part in walk(tree))


def in_order(tree: Node) -> Node:
    """Returns a tree with each sum and product flat and sorted, and with no factor of 1."""
    if not tree.args:
        return tree
    args = [in_order(arg) for arg in tree.args]
    if tree.op in ("add", "multiply"):
        args = sorted(part for arg in args for part in (arg.args if arg.op == tree.op else (arg,)))
        if tree.op == "multiply":
            args = [arg for arg in args if arg != ONE] or [ONE]
        if len(args) == 1:
            return args[0]
    return Node(tree.op, tuple(args), tree.text)


def coefficients(left: Node, right: Node) -> tuple[Node, Node] | None:
    """Returns the numbers before the same letters in two products, such as 0.707c and c/2."""
    sides = [_factors(side) for side in (left, right)]
    first, second = (sorted(in_order(part) for part in side if variables(part)) for side in sides)
    if first != second:
        return None
    numbers = ([part for part in side if not variables(part)] or [ONE] for side in sides)
    one, other = (parts[0] if len(parts) == 1 else node("multiply", *parts) for parts in numbers)
    return one, other


def _factors(tree: Node) -> list[Node]:
    if tree.op == "negate":
        first, *rest = _factors(tree.args[0])
        return [node("negate", ONE), first, *rest] if variables(first) else [node("negate", first), *rest]
    return [part for arg in tree.args for part in _factors(arg)] if tree.op == "multiply" else [tree]


def rewrite(tree: Node, change: Callable[[Node], Node]) -> Node:
    """Applies `change` to every node, from the leaves up."""
    if not tree.args:
        return change(tree)
    return change(Node(tree.op, tuple(rewrite(arg, change) for arg in tree.args), tree.text))


def substitute(tree: Node, name: str, value: Node) -> Node:
    target = symbol(name)
    return rewrite(tree, lambda part: value if part == target else part)
