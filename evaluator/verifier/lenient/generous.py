"""The rules of `scoring.generous`. Each gives another reading of the answers, and is named by its method."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations, product

from evaluator.verifier.lenient.families import as_residues, renamed_parameters
from evaluator.verifier.lenient.last_side import last_side
from evaluator.verifier.lenient.measures import in_each_unit
from evaluator.verifier.lenient.paraphrases import say_the_same
from evaluator.verifier.lenient.prose import stated_value
from evaluator.verifier.lex.conditions import split_condition
from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.lex.vocabulary import words
from evaluator.verifier.numeric.identity import at_point, scatter
from evaluator.verifier.parse.tree import (
    INFINITY,
    ONE,
    PI,
    ZERO,
    Node,
    minus,
    node,
    number,
    over,
    substitute,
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
    Time,
    Tuple,
    Value,
    parts_of,
    renamed,
    variables_in,
)

Pair = tuple[str, Value, Value]

GENEROUS_METHODS = words(
    "arbitrary_constant log_as_ln list_as_tuple expression_as_name trailing_condition prose renamed_variable "
    "integer_variables positive_variables slash_in_exponent letter_as_unit unit_step second_unit"
)

_MOST_CONSTANTS = 4
# One character stands for each token, and "a" for any letters.
_SHAPES = {"exp": "e", **{text: text for text in "e/^_{}()"}}
_DIVISOR = re.compile(r"e\^?[{(][^/{}()]{1,12}/((?:a(?:_[a?]|_\{[a?]\})?){1,4})[})]")
_MEASUREMENT = re.compile(
    r"(?:.{1,20}(?:=|approx))?-?(?:[0-9]+\.[0-9]+[JKVW]|[0-9.]+(?:[*x]10\^\{?-?[0-9]+\}?|e[-+]?[0-9]+)[JKVWNFCmsg])"
)
_INTEGERS = words("n m k j N M K")
_LIMITS = words("< <= > >= != notin - sqrt odd even positive negative nonnegative prime nonzero")


def generous_pairs(left: Reading, right: Reading) -> Iterator[Pair]:
    """Yields each rule's name with the two values that it would compare."""
    yield from _pairs(left, right)
    if say_the_same(left.tokens, right.tokens):
        yield "prose", Scalar(ONE), Scalar(ONE)
    for one, other in ((left, right), (right, left)):
        if one.value is None and other.value is not None:
            yield from (("second_unit", measure, other.value) for measure in in_each_unit(one.tokens))
    for rule, respell in (
        ("log_as_ln", _with_natural_logs),
        ("slash_in_exponent", _with_whole_divisors),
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


def _with_whole_divisors(tokens: Sequence[Token]) -> list[Token]:
    """Brackets the letters that end an exponent of e after a slash, as physicists mean e^{-E/kT}."""
    done = list(tokens)
    shape = "".join(
        _SHAPES.get(token.text, "a" if token.kind in ("letters", "symbol") else "?") for token in tokens
    )
    for found in reversed(list(_DIVISOR.finditer(shape))):
        done.insert(found.end(1), Token("op", ")"))
        done.insert(found.start(1), Token("op", "("))
    return done


def _with_unit_letter(tokens: Sequence[Token]) -> list[Token]:
    """Makes a unit of the letter after a measured number, as in `24.4 K`."""
    if tokens and tokens[-1].spaced and _MEASUREMENT.fullmatch("".join(token.text for token in tokens)):
        return [*tokens[:-1], tokens[-1]._replace(kind="word")]
    return list(tokens)


def _pairs(left: Reading, right: Reading) -> Iterator[Pair]:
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
        if "trailing_condition" in set(left_rules) & set(right_rules) and _bounds(left) != _bounds(right):
            continue
        rule = next(iter(left_rules + right_rules), "")
        yield rule, first, second
        for method, one, other in _value_pairs(first, second):
            yield rule or method, one, other


def _forms(reading: Reading) -> list[tuple[tuple[str, ...], Value]]:
    """Returns the answer as it stands and as each rule cuts it down, with the rules that did so."""
    forms: list[tuple[tuple[str, ...], Reading]] = [((), reading)]
    for rule, cut in (
        ("trailing_condition", _without_condition),
        ("prose", stated_value),
        ("expression_as_name", last_side),
    ):
        if (
            rule == "prose"
            and isinstance(reading.value, Scalar | Time)
            and reading.tokens[0].kind != "letters"
        ):
            continue  # The words after its number are its unit.
        forms += [((*rules, rule), read_tokens(rest)) for rules, form in forms if (rest := cut(form.tokens))]
    return [
        (rules, form.value) for rules, form in forms if form.value and not isinstance(form.value, Qualified)
    ]


def _without_condition(tokens: Sequence[Token]) -> list[Token] | None:
    parts = split_condition(tokens)
    return parts[0] if parts else None


def _bounds(reading: Reading) -> list[str]:
    _, condition = split_condition(reading.tokens) or ([], [])
    return [token.text for token in condition if token.kind == "number" or token.text in _LIMITS]


def _has_relation(value: Value) -> bool:
    return any(isinstance(part, Named | Condition) for part in parts_of(value))


def _value_pairs(left: Value, right: Value) -> Iterator[Pair]:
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
        for method, letters in _renamings(bare[0].tree, bare[1].tree):
            yield method, renamed(bare[0], letters), bare[1]
    names = variables_in(left) | variables_in(right)
    if "u(t)" in names and all(isinstance(side, Scalar) and side.tree.args for side in bare):
        yield "unit_step", renamed(left, {"u(t)": ONE}), renamed(right, {"u(t)": ONE})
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


def _renamings(left: Node, right: Node) -> Iterator[tuple[str, dict[str, Node]]]:
    """Yields ways to give the left side's free letters the right side's names."""
    ours, theirs = _constants(left), _constants(right)
    if 0 < len(ours) == len(theirs) <= _MOST_CONSTANTS:
        for order in permutations(theirs):
            yield "arbitrary_constant", dict(zip(ours, map(symbol, order), strict=True))
    yield from _absorptions(left, right)
    first, second = variables(left), variables(right)
    if len(first) == len(second) == 1 and first != second and first | second <= _INTEGERS and left.args:
        is_periodic = PI in walk(left)  # as in k\pi
        if is_periodic or min(first).lower() == min(second).lower():
            yield "renamed_variable", {min(first): symbol(min(second))}


def _absorptions(left: Node, right: Node) -> Iterator[tuple[str, dict[str, Node]]]:
    """Yields the value of the left side's constant at which the sides meet, as c may stand for C/2 + 1.

    A letter that both sides use may be a given quantity, so it absorbs nothing.
    """
    shared = variables(left) & variables(right)
    ours, theirs = variables(left) - shared, variables(right) - shared
    if shared not in ({"x"}, {"t"}) or len(ours) != 1 or len(theirs) != 1:
        return
    [variable], [constant] = shared, ours
    if _is_added_constant(constant, left) and _is_added_constant(min(theirs), right):
        here, there = (at_point(side, {variable: scatter(variable, -1)}) for side in (left, right))
        start, end = (substitute(here, constant, value) for value in (ZERO, ONE))
        yield "arbitrary_constant", {constant: over(minus(there, start), minus(end, start))}


def _is_added_constant(name: str, tree: Node) -> bool:
    """Returns whether it is a C that occurs once, in a sum, with only sums and products around it."""
    around = [part for part in walk(tree) if name in variables(part)]
    ops = [part.op for part in around]
    is_linear = ops.count("symbol") == 1 and set(ops) <= {"symbol", "add", "multiply", "negate"}
    return is_linear and "add" in ops and re.fullmatch("[cC](?:_[0-9])?", name) is not None


def _constants(tree: Node) -> list[str]:
    """Returns the letters such as C and c_1 that each multiply one term of a function of x, t or an angle."""
    if not variables(tree) & {"x", "t", "theta", "y", "z", "u", "n"}:
        return []
    uses = [part.text for part in walk(tree) if part.op == "symbol"]
    return [name for name in _coefficients(tree, is_in_wave=False) if uses.count(name) == 1]


def _coefficients(tree: Node, is_in_wave: bool) -> Iterator[str]:
    """Finds the constants that act as coefficients.

    Brackets beside an exponential or a sine are looked into, as in (A + Bx)e^x, but not those of (A - B)e^x.
    """
    for term in tree.args if tree.op == "add" else (tree,):
        factors = term.args[0] if term.op == "negate" else term
        is_transcendental = is_in_wave or any(
            part.op in ("sin", "cos", "exp", "ln") or part.text == "e" for part in walk(term)
        )
        pattern = "[cCkKABD](?:_[0-9])?" if is_transcendental else "[cCK](?:_[0-9])?"
        for factor in factors.args if factors.op == "multiply" else (factors,):
            if factor.op == "symbol" and re.fullmatch(pattern, factor.text):
                if tree.op == "add" or is_transcendental or factor.text[0] in "cC":
                    yield factor.text
            elif factor.op == "add" and is_transcendental:
                steady = [part for part in factor.args if not variables(part) & {"x", "t"}]
                yield from _coefficients(factor, is_in_wave=True) if len(steady) < 2 else ()
