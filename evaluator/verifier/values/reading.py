"""From a syntax tree to a typed value."""

import re
from itertools import product

from evaluator.verifier.limits import MAX_PLUS_MINUS, MAX_PROGRESSION, Budget, OverLimit, Unsupported
from evaluator.verifier.numeric.evaluation import is_exact
from evaluator.verifier.numeric.zero_test import value_of
from evaluator.verifier.parse.tree import (
    DOTS,
    INFINITY,
    MINUS_INFINITY,
    Node,
    node,
    number,
    symbol,
    variables,
    walk,
)
from evaluator.verifier.values import real_sets
from evaluator.verifier.values.lists import read_list
from evaluator.verifier.values.phrases import read_phrase
from evaluator.verifier.values.relations import read_relation
from evaluator.verifier.values.scalars import read_scalar
from evaluator.verifier.values.types import (
    Choice,
    Collection,
    Matrix,
    Named,
    Numeral,
    Ratio,
    RealSet,
    Residue,
    Scalar,
    Time,
    Tuple,
    Value,
)

_LARGEST_INTEGER_BITS = 8192
_SIGNS = ("plus_minus", "minus_plus")
_SETS = ("set", "set_builder", "set_operation", "reals")


def read_value(tree: Node, budget: Budget) -> Value:
    if tree.op == "list" and DOTS in tree.args:
        entries = _progression(tree.args, budget)
        tree = Node("list", entries, " ".join("," * len(entries[1:])))
    entries = tree.args if tree.op == "list" else (tree,)
    items: list[Value] = []
    separators: list[str] = []
    for entry, separator in zip(entries, ["", *tree.text.split()], strict=False):
        readings = _both_signs(entry, budget)
        items += (_read(reading, budget) for reading in readings)
        separators += [separator, *("and" if "!=" in entry.text else "or" for _ in readings[1:])]
    return items[0] if len(items) == 1 else read_list(items, separators[1:], budget)


def _progression(entries: tuple[Node, ...], budget: Budget) -> tuple[Node, ...]:
    """Fills in `1, 2, ..., 9`. A step other than 1 must be shown twice, as `2, 4, ..., 64` may be doubling."""
    if DOTS not in entries:
        return entries
    gap = entries.index(DOTS)
    before, after = (
        [_integer(entry, budget) for entry in side] for side in (entries[:gap], entries[gap + 1 :])
    )
    step = before[1] - before[0] if len(before) > 1 else 1
    if not before or not after or not step or (abs(step) != 1 and len(before) + len(after) < 4):
        raise Unsupported("dots that stand for no certain numbers")
    if abs(after[-1] - before[0]) > MAX_PROGRESSION * abs(step):
        raise OverLimit(f"dots that stand for more than {MAX_PROGRESSION:,} numbers")
    terms = list(range(before[0], after[-1] + step, step))
    if terms[: len(before)] != before or terms[-len(after) :] != after or len(terms) < len(entries) - 1:
        raise Unsupported("dots that stand for no certain numbers")
    return tuple(number(term) if term >= 0 else node("negate", number(-term)) for term in terms)


def _integer(tree: Node, budget: Budget) -> int:
    tree = read_scalar(tree).tree
    value = None if variables(tree) or tree in (INFINITY, MINUS_INFINITY) else value_of(tree, budget)
    if value is None or not is_exact(value) or value.q != 1 or value.height_bits() > _LARGEST_INTEGER_BITS:
        raise Unsupported("dots or a remainder among what are not whole numbers of a usual size")
    return int(value.p)


def _both_signs(tree: Node, budget: Budget) -> list[Node]:
    r"""Returns the tree for each choice of signs. They are chosen together if a \mp ties them."""
    found = _signs_in(tree)
    if not found:
        return [tree]
    if len(found) > MAX_PLUS_MINUS:
        raise OverLimit(f"more than {MAX_PLUS_MINUS} plus-or-minus signs in one value")
    tied = [(False,) * len(found), (True,) * len(found)]
    choices = tied if "minus_plus" in found else product((False, True), repeat=len(found))
    return [_with_signs(tree, list(choice), budget) for choice in choices]


def _signs_in(tree: Node) -> list[str]:
    if tree.op in _SETS:  # A set expands its own.
        return []
    own = [tree.op] if tree.op in _SIGNS else []
    return own + [op for arg in tree.args for op in _signs_in(arg)]


def _with_signs(tree: Node, flips: list[bool], budget: Budget) -> Node:
    budget.spend()
    if tree.op in _SETS:
        return tree
    args = tuple(_with_signs(arg, flips, budget) for arg in tree.args)
    if tree.op not in _SIGNS:
        return Node(tree.op, args, tree.text)
    return node("negate", *args) if flips.pop() == (tree.op == "plus_minus") else args[0]


def _read(tree: Node, budget: Budget) -> Value:
    budget.spend()
    match tree.op:
        case "list":
            return read_value(tree, budget)
        case "relation":
            return read_relation([_read(side, budget) for side in tree.args], tree.text.split(), budget)
        case "phrase":
            return read_phrase(tree.text)
        case "choice":
            return _choice(tree, budget)
        case "numeral":
            return Numeral(tree.text.upper(), int(tree.args[0].text) if tree.args else None)
        case "time":
            hour, minute, second = (int(part.text) for part in tree.args)
            return Time(hour, minute, second, tree.text)
        case "ratio":
            return _ratio(tree)
        case "tuple":
            return _tuple(tree, budget)
        case "set":
            entries = (
                reading for entry in _progression(tree.args, budget) for reading in _both_signs(entry, budget)
            )
            return Collection(tuple(_read(entry, budget) for entry in entries), counts_repeats=False)
        case "residue":
            residue, modulus = (read_scalar(part).tree for part in tree.args)
            return Residue(residue, modulus)
        case "remainder":
            dividend, divisor = (_integer(part, budget) for part in tree.args)
            if divisor <= 0:
                raise Unsupported("a remainder by what is not positive")
            return Scalar(number(dividend % divisor))
        case "reals":
            return real_sets.REALS
        case "set_builder":
            condition = read_value(tree.args[0], budget)
            if not isinstance(condition, Named) or condition.names != (tree.text,):
                raise Unsupported("a set whose condition cannot be solved")
            return real_sets.require_real_set(condition.value, budget)
        case "set_operation":
            return _set_operation([_read(part, budget) for part in tree.args], tree.text.split(), budget)
        case "add" if tree.args[0].op in _SETS and all(term.op == "negate" for term in tree.args[1:]):
            parts = [tree.args[0], *(term.args[0] for term in tree.args[1:])]
            return _set_operation(
                [_read(part, budget) for part in parts], ["setminus"] * len(parts[1:]), budget
            )
        case "multiply" if [part.op for part in tree.args] == ["symbol", "tuple"] and tree.args[
            0
        ].text.isupper():
            return Named((tree.args[0].text,), _tuple(tree.args[1], budget))  # the point P(4, -1)
    if rows := _matrix_rows(tree):
        budget.spend(sum(1 for row in rows for cell in row for _ in walk(cell)))
        return Matrix(tuple(tuple(map(read_scalar, row)) for row in rows))
    return read_scalar(tree)


def _choice(tree: Node, budget: Budget) -> Choice:
    try:
        content = _read(tree.args[0], budget) if tree.args else None
    except Unsupported:
        return Choice(tree.text.upper(), None, has_unread_text=True)
    letters = {part.text for part in walk(tree.args[0]) if not part.args} if tree.args else set()
    if isinstance(content, Choice) or (letters - {tree.text} and letters <= set("ABCDEFGH")):
        raise Unsupported("one choice after another")
    return Choice(tree.text.upper(), content)


def _ratio(tree: Node) -> Ratio | Time:
    terms = [read_scalar(term) for term in tree.args]
    if len({term.unit for term in terms if term.unit}) > 1 or any(
        INFINITY in walk(term.tree) for term in terms
    ):
        raise Unsupported("a ratio of unlike quantities")
    spelling = ":".join(term.tree.text if term.tree.op == "number" else "?" for term in terms)
    time = None
    if re.fullmatch(r"(?:[01]?[0-9]|2[0-4])(?::[0-5][0-9]){1,2}", spelling):
        hour, minute, second, *_ = map(int, f"{spelling}:0".split(":"))
        time = Time(hour, minute, second, "24" if hour > 12 or spelling.startswith("0") else "")
        if re.search(r"(?:^|:)0", spelling):  # No ratio has a leading zero.
            return time
    return Ratio(tuple(term.tree for term in terms), time)


def _tuple(tree: Node, budget: Budget) -> Value:
    items = tuple(_read(entry, budget) for entry in tree.args)
    if len(items) > 2 and tree.text in ("(]", "[)"):
        raise Unsupported("an interval with more than two ends")
    rows = [item.items for item in items if isinstance(item, Tuple) and item.brackets == "[]"]
    if tree.text == "[]" and len(rows) == len(items) and len(set(map(len, rows))) == 1:
        return Matrix(tuple(rows))
    named = [item for item in items if isinstance(item, Named) and len(item.names) == 1]
    if len(named) == len(items):
        return Named(
            tuple(item.names[0] for item in named), Tuple(tuple(item.value for item in named), tree.text)
        )
    return Tuple(items, tree.text)


def _set_operation(parts: list[Value], operators: list[str], budget: Budget) -> Value:
    if set(operators) == {"cup"} and all(isinstance(part, Collection) for part in parts):
        items = (item for part in parts if isinstance(part, Collection) for item in part.items)
        return Collection(tuple(items), counts_repeats=False)
    if "cap" in operators and len(set(operators)) > 1:
        raise Unsupported("an intersection among other set operations, with no brackets")
    result: RealSet = real_sets.require_real_set(parts[0], budget)
    for operator, part in zip(operators, parts[1:], strict=True):
        other = real_sets.require_real_set(part, budget)
        if operator == "cup":
            result = real_sets.union([result, other], budget)
        else:
            result = real_sets.intersection(
                [result, other if operator == "cap" else real_sets.complement(other)], budget
            )
    return result


def _matrix_rows(tree: Node) -> list[list[Node]]:
    """Returns the cells of a matrix, transposed or multiplied as it says. Empty for anything else."""
    if tree.op == "matrix":
        return [list(row.args) for row in tree.args]
    if tree.op == "power" and tree.args[1] == symbol("T"):
        return [list(column) for column in zip(*_matrix_rows(tree.args[0]), strict=True)]
    if tree.op in ("negate", "multiply"):
        return [
            [Node(tree.op, (*tree.args[:-1], cell)) for cell in row] for row in _matrix_rows(tree.args[-1])
        ]
    return []
