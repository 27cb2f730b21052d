"""Derivatives, which are read as symbols: x', and x'/t where the variable is named."""

import re
from collections.abc import Sequence

from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.parse.tree import Node, node, symbol
from evaluator.verifier.values.types import Value, names_in, renamed, variables_in

_MARKS = frozenset({"d", "partial", "dot", "ddot"})
_LONGEST = 32
# The patterns match tokens that are each followed by a space. A symbol's has @ before it.
_D = r"(?:@d|partial) "
_NAME = r"@\w+ (?:_ (?:\{ (?:@?\w+ ){1,3}\} |@?\w+ ))?"
_ORDER = r"(?:\^ (?:\{ [2-9] \} |[2-9] ))?"
_OF = r"(?:\( @\w+ \) )?"
_FORMS = [
    re.compile(form)
    for form in (
        rf"frac \{{ {_D}(?P<order>{_ORDER})(?P<name>{_NAME}){_OF}\}} \{{ {_D}(?P<by>{_NAME})(?P=order)\}} ",
        rf"frac \{{ {_D}(?P<order>{_ORDER})\}} \{{ {_D}(?P<by>{_NAME})(?P=order)\}} (?P<name>{_NAME}){_OF}(?![@^(])",
        rf"{_D}(?P<order>{_ORDER})(?P<name>{_NAME})/ {_D}(?P<by>{_NAME})(?P=order)",
        rf"(?P<order>d?dot) (?P<name>\{{ {_NAME}\}} |@\w+ )(?P<by>)",
    )
]


def name_derivatives(tokens: list[Token]) -> list[Token]:
    if _MARKS.isdisjoint(token.text for token in tokens):
        return tokens
    spelt = [("@" if token.kind == "symbol" else "") + token.text.replace(" ", "") + " " for token in tokens]
    done = []
    index = 0
    while index < len(tokens):
        ahead = "".join(spelt[index : index + _LONGEST])
        if found := next(filter(None, (form.match(ahead) for form in _FORMS)), None):
            name, by, order = (re.sub(r"[@{}^ ]", "", found[part]) for part in ("name", "by", "order"))
            primes = "'" * (int(order) if order.isdigit() else 2 if order == "ddot" else 1)
            done.append(Token("symbol", name + primes + (f"/{by}" if by else "")))
            index += found[0].count(" ")
        else:
            done.append(tokens[index])
            index += 1
    return done


def in_one_notation(values: Sequence[Value]) -> Sequence[Value]:
    """Rewrites derivatives in one notation.

    Where all derivatives are by one variable, dx/dt and x'(t) are x', and x(t) is x.
    """
    names = {name for value in values for name in names_in(value)}
    if not any("'" in name for name in names):
        return values
    found = {name: re.fullmatch(r"([^/(]+)[/(]([A-Za-z]\w*)\)?", name) for name in names}
    if len({parts[2] for parts in found.values() if parts}) != 1:
        return values
    short: dict[str, Node] = {name: symbol(parts[1]) for name, parts in found.items() if parts}
    return [renamed(value, short) for value in values]


def as_products(left: Value, right: Value) -> tuple[Value, Value] | None:
    """Reads x(y) as a product, where the other side has both letters as variables."""
    names = variables_in(left) | variables_in(right)
    products = {
        name: node("multiply", symbol(name[0]), symbol(name[2]))
        for name in names
        if re.fullmatch(r"[xyz]\([xyz]\)", name) and {name[0], name[2]} <= names
    }
    return (renamed(left, products), renamed(right, products)) if products else None
