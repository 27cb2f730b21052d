"""Whether two expressions agree for all real values of their variables, judged at fixed points."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise, product

from flint import fmpq

from evaluator.verifier.limits import Budget, OutOfWork, OverLimit, Unsupported
from evaluator.verifier.numeric.evaluation import Number, OutsideDomain, Point, Undefined, exact, is_exact
from evaluator.verifier.numeric.roots import sign_changes
from evaluator.verifier.numeric.zero_test import is_zero, sign, value_of
from evaluator.verifier.parse.tree import (
    Node,
    minus,
    node,
    number,
    over,
    rational,
    rewrite,
    symbol,
    variables,
    walk,
)

_ENOUGH_POINTS = 3
_SIGN_PATTERNS = 4  # variables whose every combination of signs is tried
_CORNERED = frozenset(
    {"abs", "sign", "floor", "ceil", "ln", "arcsin", "arccos", "arctan", "arcsec", "arccsc", "arccot"}
)
_MAX_CORNERS = 12
# Where a logarithm or a root is whole, and just beside it, a floor and a ceiling part.
_STEPS = (0, 1, 5, 8, 9, 10, 11, 15, 16, 17, 99, 100)


def agree(left: Node, right: Node, budget: Budget) -> bool:
    difference = minus(left, right)
    if not variables(difference):
        return is_zero(difference, budget)
    corners = _corners(difference)
    if corners and _parts_at_a_step(difference, budget):
        return False
    has_corners = bool(corners)
    agreed = 0
    obstacle: Unsupported | None = None
    domains_differ = False
    for point in sample_points(difference, budget):
        try:
            if not is_zero(difference, budget, point):
                return False
            agreed += 1
        except OutsideDomain as error:
            obstacle = error
            domains_differ |= _is_defined(left, point, budget) or _is_defined(right, point, budget)
        except (Undefined, OverLimit) as error:
            if isinstance(error, OutOfWork) and agreed > _ENOUGH_POINTS and _turns_only_at_zero(difference):
                break  # The first points of each sign are enough, where larger ones cost too much.
            # A smooth expression shows itself anywhere, but one with corners may differ just here.
            if isinstance(error, OutOfWork) or (has_corners and isinstance(error, OverLimit)):
                raise
            obstacle = error
    if domains_differ:
        raise Unsupported("expressions that agree only where both are defined")
    if obstacle is not None and agreed < _ENOUGH_POINTS:
        raise obstacle
    return True


def _turns_only_at_zero(tree: Node) -> bool:
    return len(variables(tree)) == 1 and not _steps(tree) and not any(each.args for each in _corners(tree))


def _steps(tree: Node) -> set[Node]:
    return {part for part in walk(tree) if part.op in ("floor", "ceil") and variables(part)}


def _parts_at_a_step(difference: Node, budget: Budget) -> bool:
    """Returns whether a difference is not zero where a floor or a ceiling steps."""
    # A floor and a ceiling of one argument differ only where that is whole, which a fixed point may never meet.
    steps = _steps(difference)
    for step in sorted(steps):
        if step.op == "floor" and node("ceil", *step.args) in steps:
            there = _replaced(difference, step.args[0], number(7))
            with suppress(Undefined):
                if not variables(there) and not is_zero(there, budget):
                    return True
    return False


def _replaced(tree: Node, old: Node, new: Node) -> Node:
    return new if tree == old else tree._replace(args=tuple(_replaced(each, old, new) for each in tree.args))


def constant_ratio(left: Node, right: Node, budget: Budget) -> int:
    """Returns the sign of c if `left` is c times `right` for a constant c other than 0, and else 0."""
    if variables(left) != variables(right) and not (variables(left) and variables(right)):
        return 0
    for point in sample_points(minus(left, right), budget):
        try:
            zeros = is_zero(left, budget, point), is_zero(right, budget, point)
        except Undefined:
            continue
        if zeros[0] != zeros[1]:
            return 0
        if not zeros[0]:
            left_there = at_point(left, point)
            right_there = at_point(right, point)
            if not agree(node("multiply", left, right_there), node("multiply", right, left_there), budget):
                return 0
            ratio = over(left_there, right_there)
            value = value_of(ratio, budget)
            return sign(ratio, budget) if is_exact(value) or value.imag.is_zero() else 1
    raise Unsupported("a condition that always or never holds")


def at_point(tree: Node, point: Point) -> Node:
    """Puts in the values of those variables that the point has."""
    trees = {symbol(name): rational(value.p, value.q) for name, value in point.items()}
    return rewrite(tree, lambda part: part if part.args else trees.get(part, part))


def _is_defined(tree: Node, point: Point, budget: Budget) -> bool:
    try:
        value_of(tree, budget, point)
    except Undefined:
        return False
    return True


@lru_cache(maxsize=4096)
def scatter(name: str, round_: int) -> Number:
    """Returns a fixed number between 1 and 2 that no answer has a reason to single out."""
    digest = blake2b(f"{round_} {name}".encode(errors="replace"), digest_size=2).digest()
    return 1 + fmpq(int.from_bytes(digest) + 1, 65_539)


def sample_points(tree: Node, budget: Budget) -> Iterator[Point]:
    names = sorted(variables(tree))
    size = sum(1 for _ in walk(tree))
    for round_, scales in enumerate(_scales(tree, len(names))):
        budget.spend(len(names) + size // 4)
        yield {name: scale * scatter(name, round_) for name, scale in zip(names, scales, strict=True)}
    # Whole numbers, for (-1)^n and n!, and for floors on a step.
    has_series = any(part.op in ("sum", "prod") for part in walk(tree))
    for start in (2, 3, 4, 6, 7, -5, *((5, 8, 9, 10, 11, 13) if has_series else ())):
        yield {
            name: fmpq(start + 3 * (len(names) - 1 - index) * (start % 3 + 1))
            for index, name in enumerate(names)
        }
    if _steps(tree):
        yield from (dict.fromkeys(names, fmpq(place)) for place in _STEPS)
    if len(names) == 1:
        yield from ({names[0]: place} for place in _around_corners(tree, names[0], budget))


def _scales(tree: Node, count: int) -> Iterator[Sequence[Number]]:
    for scale in (fmpq(1), fmpq(-1), fmpq(1, 3), fmpq(-1, 3), fmpq(5), fmpq(-5)):
        yield [scale] * count
    corners = _corners(tree)
    if not corners:
        return
    # Past every number in the answer, so that |x - 150| is met on both sides of its corner.
    far = fmpq(2)
    for literal in {part.text for corner in corners for part in walk(corner) if part.op == "number"}:
        far *= max(exact(literal), 1)
    for scale in (fmpq(1, 7), fmpq(1, 2), fmpq(2), fmpq(3), fmpq(11), far, 1 / far):
        yield from ([scale] * count, [-scale] * count)
    if count > 1:
        for signs in product((1, -1), repeat=min(count, _SIGN_PATTERNS)):
            yield [fmpq(signs[index % len(signs)]) for index in range(count)]
        for chosen, scale in product(range(count), (5 * far, -5 * far)):
            yield [scale if index == chosen else fmpq(1) for index in range(count)]
    if _steps(tree):
        yield from ([fmpq(step, 4)] * count for step in range(-12, 13))


def _corners(tree: Node) -> list[Node]:
    """Returns the arguments at whose zeros the expression may change its formula or its domain."""
    found = []
    for part in walk(tree):
        if part.op in _CORNERED or (part.op == "power" and not is_whole(part.args[1])):
            found.append(part.args[0])
        elif part.op in ("max", "min"):
            found += (minus(*pair) for pair in pairwise(part.args))
    return [argument for argument in dict.fromkeys(found) if variables(argument)]


def is_whole(exponent: Node) -> bool:
    return (exponent.args[0] if exponent.op == "negate" else exponent).text.isdigit()


def _around_corners(tree: Node, name: str, budget: Budget) -> Iterator[Number]:
    """Returns points in each stretch between corners, however narrow, and beyond the outermost."""
    places = []
    for argument in _corners(tree)[:_MAX_CORNERS]:
        if any(part.op == "index" for part in walk(argument)):
            continue
        try:
            values = [value_of(root, budget) for root in sign_changes(argument, name, budget)]
        except OutOfWork:
            raise
        except Unsupported:
            continue  # The scattered points have to serve.
        places += [value if is_exact(value) else _midpoint(value) for value in values]
    if not places:
        return
    places = sorted(set(places))
    for low, high in pairwise([places[0] - 1, *places, places[-1] + 1]):
        yield from (low + (high - low) * (scatter(name, round_) - 1) for round_ in range(_ENOUGH_POINTS))


def _midpoint(ball: Number) -> Number:
    middle = ball.real.mid()
    if abs(middle.man_exp()[1]) > 4096:
        raise OverLimit("a corner that is too far out to sample")
    return middle.fmpq()
