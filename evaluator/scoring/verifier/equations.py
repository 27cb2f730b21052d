"""Whether two equations or inequalities are rearrangements of each other."""

from evaluator.scoring.verifier.identity import constant_ratio
from evaluator.scoring.verifier.limits import Budget
from evaluator.scoring.verifier.tree import ONE, Node, node, variables, walk
from evaluator.scoring.verifier.values import Condition


def same_condition(left: Condition, right: Condition, budget: Budget) -> bool:
    if left.relation != right.relation:
        return False
    if left.difference == right.difference:
        return True
    ratio = constant_ratio(left.difference, right.difference, budget)
    if left.relation in ("<", "<="):
        return ratio > 0
    if ratio:
        return True
    # y = 1/x is xy = 1 once the denominator is cleared.
    (left_top, left_bottom), (right_top, right_bottom) = (
        as_fraction(side.difference, budget) for side in (left, right)
    )
    return (left_bottom, right_bottom) != (ONE, ONE) and constant_ratio(left_top, right_top, budget) != 0


def as_fraction(tree: Node, budget: Budget) -> tuple[Node, Node]:
    """Numerator and denominator, with nothing cancelled."""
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
