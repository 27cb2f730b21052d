"""Parsing sums, products, definite integrals and the dots that end a series."""

import re
from abc import ABC, abstractmethod

from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.limits import Unsupported
from evaluator.verifier.parse.cursor import Cursor
from evaluator.verifier.parse.tree import (
    DOTS,
    INFINITY,
    MINUS_INFINITY,
    ONE,
    ZERO,
    Node,
    is_calculus,
    node,
    rewrite,
    variables,
)

_END_OF_INTEGRAND = "differential"


class CalculusParser(Cursor, ABC):
    @abstractmethod
    def sum(self) -> Node: ...

    @abstractmethod
    def term(self) -> Node: ...

    @abstractmethod
    def argument(self) -> Node: ...

    @abstractmethod
    def enclosed(self) -> Node:
        """Parses whatever starts with a bracket or a brace, which may hold more than arithmetic."""

    def dots(self) -> Node | None:
        """Parses the rest of a series, which is dots or a remainder such as O(x^5)."""
        if self.accept("dots"):
            return DOTS
        if self.peek().text not in ("O", "o") or self.op(1) != "(" or self.peek(2).kind == "number":
            return None
        self.take()
        self.enclosed()
        return DOTS

    def series(self, op: str) -> Node:
        """Parses a sum or a product over a range."""
        self.expect("_")
        self.expect("{")
        if self.peek().kind != "symbol":
            raise self.unexpected()
        name = self.take().text
        low, is_odd = self._start()
        self.expect("}")
        high = self.argument() if self.accept("^") else INFINITY
        term = self.term()
        if any(re.search(rf"[_(].*{name}", each) for each in variables(term)):
            raise Unsupported("a sum over a sequence that is not known")
        index, term = _bound(name, term)
        if (op, high) != ("sum", INFINITY):
            if is_odd:
                raise Unsupported("a finite sum over odd numbers")
            return node(op, index, low, high, term)

        def with_index(value: Node) -> Node:
            return rewrite(term, lambda part: value if part == index else part)

        if is_calculus(term):
            raise Unsupported("a series of series")
        if is_odd:
            return node("series", index, ZERO, with_index(node("add", index, index, ONE)))
        if low == MINUS_INFINITY:
            pair = node("add", term, with_index(node("negate", index)))
            return node("add", with_index(ZERO), node("series", index, ONE, pair))
        return node("series", index, low, term)

    def _start(self) -> tuple[Node, bool]:
        """Parses what follows the index. Returns where it starts, and whether it takes only odd numbers."""
        ahead = [self.peek(offset).text for offset in range(12)]
        spelt = ahead[: ahead.index("}")] if "}" in ahead else []
        if re.fullmatch("(?:=1)?,?odd|=1,3,(?:5,?)?dots", "".join(spelt)):
            self.position += len(spelt)
            return ONE, True
        self.expect("=", ">=")
        return self.sum(), False

    def integral(self) -> Node:
        limits: dict[str, Node] = {}
        while len(limits) < 2:
            if (mark := self.accept("_", "^")) in ("", *limits):
                raise Unsupported("an integral without limits")
            limits[mark] = self.argument()
        name, is_last = self._cut_differential()
        integrand = self.sum() if is_last else self.term()
        if is_last:
            self.expect(_END_OF_INTEGRAND)
        index, integrand = _bound(name, integrand)
        return node("integral", index, limits["_"], limits["^"], integrand)

    def _cut_differential(self) -> tuple[str, bool]:
        """Takes this integral's dx out of the tokens. Returns x, and whether it ended the integrand."""
        depth = inner = 0
        for place in range(self.position, len(self.tokens) - 1):
            token, after = self.tokens[place : place + 2]
            depth += (token.text in ("{", "(", "[")) - (token.text in ("}", ")", "]"))
            inner += token.text == "int"
            if token.text == "d" and after.kind == "symbol" and (inner := inner - 1) < 0:
                is_alone = place == self.position or self.tokens[place - 1].text in ("{", "(", "*")
                one = [Token("number", "1")] if is_alone else []
                end = [] if depth else [Token("op", _END_OF_INTEGRAND)]
                self.tokens[place : place + 2] = one + end
                return after.text, not depth
        raise Unsupported("an integral without a differential")


def _bound(name: str, tree: Node) -> tuple[Node, Node]:
    """Makes an index of a letter, which is then no variable."""
    index = Node("index", text=name)
    return index, rewrite(tree, lambda part: index if part.text == name and not part.args else part)
