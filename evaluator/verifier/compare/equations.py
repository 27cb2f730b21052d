"""Whether two equations or inequalities are rearrangements of each other."""

from evaluator.verifier.limits import Budget, Unsupported
from evaluator.verifier.numeric.identity import at_point, constant_ratio, is_whole, scatter
from evaluator.verifier.parse.tree import ONE, Node, in_order, node, variables, walk
from evaluator.verifier.values.types import Condition


def same_condition(left: Condition, right: Condition, budget: Budget) -> bool:
    if left.relation != right.relation:
        return False
    if in_order(left.difference) == in_order(right.difference):
        return True
    ratio = constant_ratio(left.difference, right.difference, budget)
    if ratio > 0 or (ratio and left.relation in ("=", "!=")):
        return True
    if left.relation in ("=", "!=") and (
        _same_cleared(left, right, budget) or _same_law(left, right, budget)
    ):
        return True
    if not (is_rational(left.difference) and is_rational(right.difference)):
        raise Unsupported("relations with roots or functions that are not multiples of each other")
    return False


def _same_cleared(left: Condition, right: Condition, budget: Budget) -> bool:
    """Compares equations with their denominators cleared, so that y = 1/x is xy = 1."""
    (left_top, left_bottom), (right_top, right_bottom) = (
        as_fraction(side.difference, budget) for side in (left, right)
    )
    return (left_bottom, right_bottom) != (ONE, ONE) and constant_ratio(left_top, right_top, budget) != 0


def _same_law(left: Condition, right: Condition, budget: Budget) -> bool:
    """Compares differential equations, which may be multiplied by their parameters."""
    names = variables(left.difference) | variables(right.difference)
    unknowns = {name.partition("'")[0] for name in names if "'" in name}
    parameters = [name for name in names if name.partition("'")[0] not in unknowns]
    points = ({name: scatter(name, -round_) for name in parameters} for round_ in (1, 2, 3))
    return bool(unknowns) and all(
        constant_ratio(at_point(left.difference, point), at_point(right.difference, point), budget)
        for point in points
    )


def is_rational(tree: Node) -> bool:
    """Returns whether a tree's variables meet only sums, products, quotients and whole powers."""
    if not tree.args or not variables(tree):
        return True
    if tree.op == "power":
        return is_whole(tree.args[1]) and is_rational(tree.args[0])
    return tree.op in ("add", "multiply", "negate", "invert") and all(map(is_rational, tree.args))


def as_fraction(tree: Node, budget: Budget) -> tuple[Node, Node]:
    """Returns numerator and denominator, with nothing cancelled."""
    if tree.op not in ("add", "multiply", "negate", "invert") or not variables(tree):
        return tree, ONE
    tops, bottoms = zip(*(as_fraction(arg, budget) for arg in tree.args), strict=True)
    if tree.op == "invert":
        return bottoms[0], tops[0]
    distinct = [
        bottom for bottom in (dict.fromkeys(bottoms) if tree.op == "add" else bottoms) if bottom != ONE
    ]
    if not distinct:
        return Node(tree.op, tops), ONE
    if tree.op == "add":
        budget.spend(len(tops) * sum(1 for bottom in distinct for _ in walk(bottom)))
        tops = tuple(
            node("multiply", top, *(other for other in distinct if other != bottom))
            for top, bottom in zip(tops, bottoms, strict=True)
        )
    return Node(tree.op, tops), distinct[0] if len(distinct) == 1 else node("multiply", *distinct)
