"""The rules of `scoring.generous`. Each gives another reading of the answers, and is named by its method."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations, product

from evaluator.verifier.lenient.constants import as_antiderivatives, constant_renamings
from evaluator.verifier.lenient.families import as_periodic_sets, as_residues, renamed_parameters
from evaluator.verifier.lenient.last_side import last_side
from evaluator.verifier.lex.conditions import split_condition
from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.lex.vocabulary import words
from evaluator.verifier.parse.tree import (
    INFINITY,
    ONE,
    PI,
    Node,
    node,
    number,
    symbol,
    variables,
    walk,
)
from evaluator.verifier.values.answers import Reading, read_tokens
from evaluator.verifier.values.types import (
    Collection,
    Condition,
    Named,
    Qualified,
    Residue,
    Scalar,
    Tuple,
    Value,
    parts_of,
    renamed,
    variables_in,
)

ValuePair = tuple[str, Value, Value]

GENEROUS_METHODS = words(
    "arbitrary_constant log_as_ln list_as_tuple expression_as_name trailing_condition prose renamed_variable "
    "integer_variables positive_variables letter_as_unit solution_family"
)

_MEASUREMENT = re.compile(
    r"(?:.{1,20}(?:=|approx))?-?(?:[0-9]+\.[0-9]+(?:[JKVW]|[LMR]_\{?odot\}?)"
    r"|[0-9.]+(?:[*x]10\^\{?-?[0-9]+\}?|e[-+]?[0-9]+)(?:[JKVWNFCmsg]|[LMR]_\{?odot\}?))"
)
_NARROWING = words("if odd even prime composite divisible multiple square mod pmod equiv")
_INTEGERS = words("n m k j N M K")
_LIMITS = words("< <= > >= != notin - sqrt odd even positive negative nonnegative prime nonzero")


def generous_pairs(left: Reading, right: Reading) -> Iterator[ValuePair]:
    """Yields each rule's name with the two values that it would compare."""
    yield from _pairs(left, right)
    for rule, respell in (
        ("log_as_ln", _with_natural_logs),
        ("letter_as_unit", _with_unit_letter),
    ):
        respelt = [respell(side.tokens) for side in (left, right)]
        if respelt != [list(left.tokens), list(right.tokens)]:
            for method, first, second in _pairs(*map(read_tokens, respelt)):
                yield method or rule, first, second


def _with_natural_logs(tokens: Sequence[Token]) -> list[Token]:
    return [
        token._replace(text="ln")
        if token.text == "log" and "_" not in (each.text for each in tokens[index:][:2])
        else token
        for index, token in enumerate(tokens)
    ]


def _with_unit_letter(tokens: Sequence[Token]) -> list[Token]:
    r"""Reads a letter as a unit: after a measured number, as in `24.4 K`, or set off, as in `\;m^2`."""
    letters = [place for place, token in enumerate(tokens) if token.kind == "letters" and token.spaced]
    if not letters or not (place := letters[-1]):
        return list(tokens)
    spelt = "".join(token.text for token in tokens)
    is_area = tokens[place].set_off and re.fullmatch(r"(?:[0-9.]|pi)+m\^\{?[23]\}?", spelt)
    if spelt.rstrip("}").endswith("odot") and _MEASUREMENT.fullmatch(spelt):
        return list(tokens[:place])
    is_unit = is_area or _MEASUREMENT.fullmatch(spelt)
    return [
        *tokens[:place],
        tokens[place]._replace(kind="word" if is_unit else "letters"),
        *tokens[place + 1 :],
    ]


def _pairs(left: Reading, right: Reading) -> Iterator[ValuePair]:
    for (left_rules, first), (right_rules, second) in product(_forms(left), _forms(right)):
        # An equation loses its left side only beside a bare value, and unlike conditions are never both dropped.
        if any(
            "expression_as_name" in rules and (_has_relation(other) or "expression_as_name" in other_rules)
            for rules, other_rules, other in (
                (left_rules, right_rules, second),
                (right_rules, left_rules, first),
            )
        ):
            continue
        dropped = ("trailing_condition" in left_rules) + ("trailing_condition" in right_rules)
        if dropped == 2 and _bounds(left) != _bounds(right):
            continue
        if dropped == 1 and _is_narrowed(left if "trailing_condition" in left_rules else right):
            continue
        rule = next(iter(left_rules + right_rules), "")
        yield rule, first, second
        for method, one, other in _value_pairs(first, second):
            yield rule or method, one, other


def _forms(reading: Reading) -> list[tuple[tuple[str, ...], Value]]:
    """Returns the answer as it stands and as each rule cuts it down, with the rules that did so."""
    forms: list[tuple[tuple[str, ...], Reading]] = [((), reading)]
    for rule, cut in (("trailing_condition", _without_condition), ("expression_as_name", last_side)):
        forms += [((*rules, rule), read_tokens(rest)) for rules, form in forms if (rest := cut(form.tokens))]
    values: list[tuple[tuple[str, ...], Value]] = [
        (rules, form.value) for rules, form in forms if form.value and not isinstance(form.value, Qualified)
    ]
    bare = (value.value if isinstance(value, Named) else value for _, value in values)
    numbers = {value.tree for value in bare if isinstance(value, Scalar) and not variables(value.tree)}
    # Where the rules find different numbers in one answer, it is not clear which it gives.
    return values if len(numbers) < 2 else [(rules, value) for rules, value in values if not rules]


def _without_condition(tokens: Sequence[Token]) -> list[Token] | None:
    texts = [token.text for token in tokens]
    if (
        texts[:1] == ["\\{"]
        and texts[-3:] == ["in", "set Z", "\\}"]
        and texts[-5:-4] in (["|"], [":"], [","])
    ):
        return list(tokens[1:-5])  # as in {k pi | k in Z}
    parts = split_condition(tokens)
    return parts[0] if parts else None


def _bounds(reading: Reading) -> list[str]:
    _, condition = split_condition(reading.tokens) or ([], [])
    return [token.text for token in condition if token.kind == "number" or token.text in _LIMITS]


def _is_narrowed(reading: Reading) -> bool:
    """Returns whether a condition claims the answer for some cases only, as in `n if n is prime`."""
    _, condition = split_condition(reading.tokens) or ([], [])
    return not _NARROWING.isdisjoint(token.text.lower() for token in condition)


def _has_relation(value: Value) -> bool:
    return any(isinstance(part, Named | Condition) for part in parts_of(value))


def _value_pairs(left: Value, right: Value) -> Iterator[ValuePair]:
    if isinstance(left, Named) and isinstance(right, Named) and _may_be_renamed(left, right):
        yield "renamed_variable", left.value, right.value
    if isinstance(left, Named) and isinstance(right, Named):
        yield from (("arbitrary_constant", *pair) for pair in renamed_parameters(left, right))
        yield from (("integer_variables", *pair) for pair in as_residues(left, right))
    bare = [side.value if isinstance(side, Named) else side for side in (left, right)]
    for one, other in permutations(bare):
        if (
            isinstance(one, Collection)
            and one.counts_repeats
            and not _has_relation(one)
            and _is_plain_tuple(other)
        ):
            yield "list_as_tuple", Tuple(one.items, "()"), other
        if isinstance(one, Residue) and isinstance(other, Scalar):
            yield "trailing_condition", Scalar(one.tree), other
    if isinstance(bare[0], Scalar) and isinstance(bare[1], Scalar):
        for letters in constant_renamings(bare[0].tree, bare[1].tree):
            yield "arbitrary_constant", renamed(bare[0], letters), bare[1]
        yield from (("arbitrary_constant", *pair) for pair in as_antiderivatives(bare[0].tree, bare[1].tree))
        for letters in _renamed_counters(bare[0].tree, bare[1].tree):
            yield "renamed_variable", renamed(bare[0], letters), bare[1]
    yield from (("solution_family", *pair) for pair in as_periodic_sets(left, right))
    names = variables_in(left) | variables_in(right)
    own = {frozenset(names - variables_in(side)) for side in (left, right)}
    if own == {frozenset("c"), frozenset("C")} and names & {"x", "t"}:
        yield "arbitrary_constant", renamed(left, {"C": symbol("c")}), renamed(right, {"C": symbol("c")})
    if starts := _initial_values(variables_in(left), variables_in(right)):
        yield "renamed_variable", renamed(left, starts), renamed(right, starts)
    nodes = [
        each
        for side in (left, right)
        for part in parts_of(side)
        if isinstance(part, Node)
        for each in walk(part)
    ]
    ops = {each.op for each in nodes}
    has_sign = any(
        each.op == "power" and each.args[0].op == "negate" and variables(each.args[1]) for each in nodes
    )
    if names and names <= _INTEGERS and (has_sign or ops & {"floor", "ceil"}):
        whole = {
            name: node("add", node("floor", node("abs", node("multiply", number(4), symbol(name)))), ONE)
            for name in names
        }
        yield "integer_variables", renamed(left, whole), renamed(right, whole)
    elif len(names) > 1 and "abs" not in ops and ops & {"power", "ln"}:  # \sqrt{x^2} alone is not x.
        positive = {name: node("abs", symbol(name)) for name in names}
        yield "positive_variables", renamed(left, positive), renamed(right, positive)


def _initial_values(ours: set[str], theirs: set[str]) -> dict[str, Node]:
    """Returns I_0 as the name of I(0), unless one side uses both."""
    names = {name: name.removesuffix("(0)") + "_0" for name in ours | theirs if name.endswith("(0)")}
    return {
        name: symbol(short)
        for name, short in names.items()
        if short in ours | theirs and not any({name, short} <= side for side in (ours, theirs))
    }


def _may_be_renamed(left: Named, right: Named) -> bool:
    """Returns whether a name may differ between the answers.

    `x = 3` and `y = 3` are two lines, and `f(2) = 3` says nothing of f(5).
    """
    names = {*left.names, *right.names}
    places = {found[0] for name in names if (found := re.search(r"[(_].*", name))}
    are_points = len(places) > 1 or any("'" in name for name in names)
    is_used = names & (variables_in(left.value) | variables_in(right.value))
    return len(left.names) == len(right.names) == 1 and not (
        names <= {"x", "y", "z"} or are_points or is_used
    )


def _is_plain_tuple(value: Value) -> bool:
    """Returns False for what can only be an interval."""
    if not isinstance(value, Tuple) or (len(value.items) == 2 and value.brackets != "()"):
        return False
    return not any(isinstance(part, Node) and INFINITY in walk(part) for part in parts_of(value))


def _renamed_counters(left: Node, right: Node) -> Iterator[dict[str, Node]]:
    first, second = variables(left), variables(right)
    if len(first) == len(second) == 1 and first != second and first | second <= _INTEGERS and left.args:
        is_periodic = PI in walk(left)  # as in k\pi
        if is_periodic or min(first).lower() == min(second).lower():
            yield {min(first): symbol(min(second))}
