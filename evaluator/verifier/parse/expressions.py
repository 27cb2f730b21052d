"""Parsing arithmetic, by recursive descent."""

from contextlib import suppress
from itertools import pairwise

from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.lex.vocabulary import CURRENCIES, HYPERBOLIC, TRIGONOMETRIC
from evaluator.verifier.limits import Unsupported
from evaluator.verifier.parse.calculus import CalculusParser
from evaluator.verifier.parse.literals import parse_number, take_digit
from evaluator.verifier.parse.tree import (
    DOTS,
    INFINITY,
    ONE,
    PI,
    Node,
    minus,
    node,
    number,
    over,
    symbol,
    walk,
)

_SIGNS = {"+": "", "-": "negate", "pm": "plus_minus", "mp": "minus_plus"}
_FENCES = {"lvert": ("rvert", "abs"), "lfloor": ("rfloor", "floor"), "lceil": ("rceil", "ceil")}
_DECORATIONS = ("overline", "vec", "hat", "angle", "triangle")
_STARTS_FACTOR = frozenset(
    {"(", "[", "{", "frac", "binom", "pi", "sum", "prod", "int", "max", "min", *_FENCES, *_DECORATIONS}
)
_FUNCTION_LETTERS = ("g", "F", "G", "P", "Q", "S", "T", "phi", "sigma", "tau")
_SUBSCRIPT_SIGNS = ("odot", "oplus", "infty", "max", "min", "*", "star", "perp", "parallel")
_LONGEST_NAME = 16
_I = Node("constant", text="i")
_LOGARITHM_BASES = {
    "ln": Node("constant", text="e"),
    "log": number(10),
    "log10": number(10),
    "log2": number(2),
}
_STARTS_POSTFIX = frozenset(("degree", "^", "{", "!", "%", *CURRENCIES))


class ExpressionParser(CalculusParser):
    _open_bars = 0

    def sum(self) -> Node:
        terms = [self.term()]
        while self.op() in _SIGNS:
            terms.append(self.term())
        return terms[0] if len(terms) == 1 else node("add", *terms)

    def term(self) -> Node:
        if sign := self.accept(*_SIGNS):
            with self.nested():
                term = self.dots() or self.term()
            return node(_SIGNS[sign], term) if _SIGNS[sign] and term != DOTS else term
        factors = [self._factor()]
        while True:
            if op := self.accept("*", "/"):
                factor = self._signed_factor()
                factors.append(factor if op == "*" else node("invert", factor))
            elif self._starts_factor():
                factors.append(self._factor())
            else:
                return factors[0] if len(factors) == 1 else node("multiply", *factors)

    def _signed_factor(self) -> Node:
        sign = _SIGNS.get(self.accept(*_SIGNS))
        return node(sign, self._factor()) if sign else self._factor()

    def _starts_factor(self) -> bool:
        token = self.peek()
        if token.kind == "op":
            return (
                token.text in _STARTS_FACTOR
                or token.text.startswith("begin")
                or (token.text == "|" and not self._open_bars)
            )
        if token.kind == "number":  # Two numbers side by side are not a product.
            previous = self.tokens[self.position - 1]
            leads_on = self.op(1) == "^" or self.op(1) in _FENCES or self.peek(1).kind == "function"
            return previous.text in (")", "!", "pi") or (leads_on and previous.kind != "number")
        return token.kind in ("symbol", "function")

    def _factor(self) -> Node:
        with self.nested():
            return self._postfix(self._atom())

    def _postfix(self, base: Node) -> Node:
        if self.op() not in _STARTS_POSTFIX:
            return base
        if self._accept_degree():
            result = node("degrees", base)
        elif self.accept("^"):
            return node("power", base, self._exponent())
        elif self.accept("!"):
            result = node("double_factorial" if self.accept("!") else "factorial", base)
        elif self.accept("%"):
            result = node("percent", base)
        elif self.op() in CURRENCIES:
            result = Node("currency", (base,), CURRENCIES[self.take().text])
        else:
            return base
        with self.nested():
            return self._postfix(result)

    def _accept_degree(self) -> bool:
        if self.op() not in ("degree", "^", "{"):
            return False
        ahead = [self.op(offset).replace("degree", "circ") for offset in range(6)]
        for lead in ([], ["{", "}"]):
            for form in (["circ"], ["^", "circ"], ["^", "{", "circ", "}"]):
                if ahead[: len(lead + form)] == lead + form:
                    self.position += len(lead + form)
                    return True
        return False

    def _exponent(self) -> Node:
        """Parses an exponent.

        Without braces it is a whole number, as `2^10` is meant, and towers rise to the right.
        """
        with self.nested():
            sign = _SIGNS.get(self.accept("+", "-"))
            exponent = self._plain_number() if self.peek().kind == "number" else self._atom()
            if self.op() == "^" and self.op(1) != "circ":
                exponent = self._postfix(exponent)
        return node(sign, exponent) if sign else exponent

    def _plain_number(self) -> Node:
        if "e" in self.peek().text or self.peek().text.endswith("."):
            raise self.unexpected()
        return number(self.take().text)

    def _atom(self) -> Node:
        token = self.peek()
        if token.kind == "number":
            return parse_number(self)
        if token.kind == "symbol":
            return self._symbol()
        if token.kind == "function":
            return self._function()
        if token.text in ("{", "("):
            return self._enclosed_atom()
        if op := self.accept("frac", "binom"):
            top, bottom = self.argument(), self.argument()
            return over(top, bottom) if op == "frac" else node("binomial", top, bottom)
        if op := self.accept("sum", "prod"):
            return self.series(op)
        if self.accept("int"):
            return self.integral()
        if op := self.accept("max", "min"):
            return self._extreme(op)
        if op := self.accept("pi", "infty"):
            return PI if op == "pi" else INFINITY
        if op := self.accept(*CURRENCIES):
            return Node("currency", (self._signed_factor(),), CURRENCIES[op])
        if op := self.accept("|", *_FENCES):
            closing, name = _FENCES.get(op, ("|", "abs"))
            outer = self._open_bars
            self._open_bars = int(op == "|")
            inside = self.sum()
            self._open_bars = outer
            self.expect(closing)
            return node(name, inside)
        if op := self.accept(*_DECORATIONS):
            marked = self.argument()
            if op == "overline" and marked.op in ("add", "multiply") and _I in walk(marked):
                return node("conjugate", marked)
            if marked.op not in ("symbol", "constant"):
                raise Unsupported(f"\\{op} on more than a name")
            is_segment = op == "overline" and len(marked.text) > 1
            return marked if is_segment or op in ("vec", "hat") else symbol(f"{op} {marked.text}")
        return self._enclosed_atom()

    def _enclosed_atom(self) -> Node:
        outer = self._open_bars
        self._open_bars = 0
        inside = self.enclosed()
        self._open_bars = outer
        return inside

    def argument(self) -> Node:
        with self.nested():
            return take_digit(self) if self.peek().kind == "number" else self._atom()

    def _extreme(self, op: str) -> Node:
        argument = self._atom()
        if argument.op == "symbol":  # It is that of a set with a name.
            return symbol(f"{op} {argument.text}")
        if argument.op not in ("tuple", "set") or not argument.args:
            raise Unsupported(f"\\{op} of what is not a list")
        return node(op, *argument.args)

    def _symbol(self) -> Node:
        starts_item = self.position == 0 or self.tokens[self.position - 1].text in (",", ";", "and", "or")
        name = self.take().text
        if name == "m" and self.op() == "angle":  # the measure of
            return self._atom()
        if name == "Delta" and self.peek().kind == "symbol":  # a change in
            name += f" {self.take().text}"
        if name == "C" and self.op() == "_" and self.depth < 8 and (binomial := self._combination()):
            return binomial
        name += self._primes()
        if self.accept("_"):
            stem = name.rstrip("'")
            name = f"{stem}_{self._subscript()}{name[len(stem) :]}{self._primes()}"
        if name == "C" and self._is_before_binomial():
            return self._call("binomial", self.enclosed())
        if name in ("f", "g", "h") and [self.peek(offset).text for offset in range(6)] == list("^{-1}("):
            name = f"{name}^-1"
            self.position = self.position + 5
        if self.op() == "(" and (applied := self._applied(name, starts_item)):
            return applied
        return Node("constant", text=name) if name in ("e", "i") else symbol(name)

    def _combination(self) -> Node | None:
        """Parses C_n^k as a binomial. C_1^2 and C_p^2 are squares of constants."""
        start = self.position
        tokens = list(self.tokens)
        with suppress(Unsupported):
            self.expect("_")
            top = self._plain_number() if self.peek().kind == "number" else self.argument()
            self.expect("^")
            bottom = self._exponent()
            if top.args or top.text in ("n", "m") or (top.text.isdigit() and float(top.text) > 2):
                is_swapped = any(
                    part.op == "invert" for part in walk(bottom)
                )  # Only the top can be a fraction.
                return node("binomial", *((bottom, top) if is_swapped else (top, bottom)))
        self.position = start
        self.tokens = tokens
        return None

    def _is_before_binomial(self) -> bool:
        """Returns whether a binomial follows. C(5, 2) and C(2n, n - 1) are binomials, and C(-1, 2) is a point."""
        inside = [token.text for token in self._in_brackets()]
        return inside.count(",") == 1 and (len(inside) == 3 or "n" in inside)

    def _primes(self) -> str:
        primes = ""
        while self.accept("'"):
            primes += "'"
        return primes

    def _applied(self, name: str, starts_item: bool) -> Node | None:
        """Parses the brackets after a name as its argument, as in I(0). Returns None if they are a factor."""
        inside = self._in_brackets()
        is_simple = all(token.kind in ("symbol", "number") or token.text == "," for token in inside)
        after = self.op(len(inside) + 2)
        is_function = name[0] in "fg" or name[0].isupper() or all(token.kind != "symbol" for token in inside)
        if name == "Gamma" and after != "=":
            return node("factorial", minus(self._atom(), ONE))
        if name == "zeta" and inside and inside[0].kind == "number" and len(inside) == 1:
            raise Unsupported("a value of the zeta function")
        is_value = len(inside) == 1 and is_simple and name not in ("e", "i", inside[0].text)
        if inside and (
            (starts_item and after == "=" and (is_simple or is_function))
            or (is_simple and len(inside) < 4 and name[0] in "fg")
            or (is_value and (after != "^" or inside[0].text in ("0", "1", "t")))
        ):
            return symbol(name + "".join(self.take().text for _ in range(len(inside) + 2)))
        if after == "^" or not self._is_function(name):
            return None
        # An unknown function stands as a formula that obeys no identity.
        unknown = symbol(f"{name}()")
        return node(
            "invert", node("add", node("power", node("add", self._atom(), unknown), number(3)), unknown)
        )

    def _is_function(self, name: str) -> bool:
        """Tells f(x + 1), a step u(t - 1) and F(n + 1) + F(n - 1) from the product a(x + 1)."""
        if name == "f" or "'" in name or (name in ("u", "H", "delta") and self.peek(1).text == "t"):
            return True
        followers = [
            after.text for token, after in pairwise([*self.tokens, self.tokens[0]]) if token.text == name
        ]
        return name in _FUNCTION_LETTERS and len(followers) > 1 and set(followers) == {"("}

    def _in_brackets(self) -> list[Token]:
        """Returns the tokens of a short, following `(...)` that has no brackets inside it."""
        if self.op() != "(":
            return []
        length = next((ahead for ahead in range(1, _LONGEST_NAME) if self.op(ahead) in ("(", ")")), 0)
        return [self.peek(ahead) for ahead in range(1, length)] if self.op(length) == ")" else []

    def _subscript(self) -> str:
        if not self.accept("{"):
            if self.peek().kind not in ("number", "symbol", "word") and self.op() not in _SUBSCRIPT_SIGNS:
                raise self.unexpected()
            return self.take().text
        parts = []
        while not self.accept("}"):
            if self.peek().kind == "end" or self.op() == "{":
                raise self.unexpected()
            parts.append(self.take().text)
        return "".join(parts)

    def _function(self) -> Node:
        name = self.take().text
        if name in ("sqrt", "cbrt"):
            return self._root(number(2 if name == "sqrt" else 3))
        base = _LOGARITHM_BASES.get(name)
        power = None
        for _ in range(2):
            if name == "log" and self.accept("_"):
                is_whole = self.peek().kind == "number" and (
                    self.peek(1).kind in ("number", "symbol") or self.op(1) in _STARTS_FACTOR
                )
                base = self._plain_number() if is_whole else self.argument()
            elif power is None and self.accept("^"):
                power = node("negate", self.argument()) if self.accept("-") else self.argument()
        if power == node("negate", ONE):
            if name not in TRIGONOMETRIC | HYPERBOLIC:
                raise Unsupported(f"the inverse of {name}")
            name = f"arc{name}"
            power = None
        argument = self._function_argument(name)
        result = self._call(name, argument) if base is None else over(node("ln", argument), node("ln", base))
        return result if power is None else node("power", result, power)

    def _root(self, index: Node) -> Node:
        with self.nested():
            if self.accept("["):
                index = self.sum()
                self.expect("]")
            return node(
                "power",
                self._plain_number() if self.peek().kind == "number" else self._atom(),
                node("invert", index),
            )

    def _function_argument(self, name: str) -> Node:
        r"""Parses a function's argument.

        Without brackets it runs to the next operator or function, as in `\sin 2x \cos x`.
        """
        if self.op() in ("(", "["):
            return self._atom()
        if self.op() == "{":
            return self._factor()
        factors = [self._signed_factor()]
        while self._starts_factor() and self.op() != "(" and not self._starts_function():
            factors.append(self._factor())
        if self.op() == "(" or (self.op() == "/" and self.peek(1).kind != "function"):
            raise Unsupported(f"the argument of {name}, which without brackets can be read in two ways")
        return factors[0] if len(factors) == 1 else node("multiply", *factors)

    def _starts_function(self) -> bool:
        token = self.peek()
        return (token.kind == "function" and token.text != "sqrt") or (
            token.text == "e" and self.op(1) == "^"
        )

    @staticmethod
    def _call(name: str, argument: Node) -> Node:
        if name != "binomial":
            return node(name, argument)
        if argument.op != "tuple" or len(argument.args) != 2:
            raise Unsupported("a binomial without two arguments")
        return node(name, *argument.args)
