"""Parsing what surrounds arithmetic: lists, relations, brackets, sets, matrices, units and words."""

import re
from contextlib import suppress
from functools import cached_property

from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.lex.vocabulary import DENIALS, MONTHS, MULTIPLIERS, NOT_UNITS
from evaluator.verifier.limits import Unsupported
from evaluator.verifier.parse.expressions import ExpressionParser
from evaluator.verifier.parse.notations import parse_notation
from evaluator.verifier.parse.tree import Node, node, number, over, symbol

_SEPARATORS = (",", ";", "and", "or")
_RELATIONS = ("=", "equiv", "approx", "<", "<=", ">", ">=", "!=", "in", "notin")
_MATRICES = ("pmatrix", "bmatrix", "matrix", "smallmatrix", "array")
_LEAD_IN = re.compile(r"(?:the )?(?:(?:final |correct )?answer (?:is :|is|:)|option|choice|either) ")
_DENIAL = re.compile(r"\b(?:wrong|incorrect|maybe|possibly)\b|^is ?n|^is false|not (?:be )?(?:right|correct)")
_ANOTHER_OPTION = re.compile(
    r"(?:^|(?:or|and|[,;/]|[Oo]ption|[Cc]hoice) )(?:\( )?[A-Ha-e](?:$| [).:,]| or| and)|(?:^| )[A-H] [).:]"
)
_LONGEST_NOTATION = 24
_LONGEST_LEAD_IN = 6


def parse(tokens: list[Token]) -> Node:
    if not tokens:
        raise Unsupported("it is empty")
    parser = _Parser(list(tokens))
    parser.skip_lead_in()
    tree = parser.items()
    if parser.peek().kind != "end":
        raise parser.unexpected()
    return tree


def _sharing_modulus(items: list[Node]) -> tuple[Node, ...]:
    r"""Gives the last modulus to every item, as in `n \equiv 1, 3 \pmod 4`."""
    last = items[-1].args[-1] if items[-1].op == "relation" else items[-1]

    def shared(item: Node) -> Node:
        if item.op == "relation":
            return item._replace(args=(*item.args[:-1], shared(item.args[-1])))
        return item if item.op == "residue" else node("residue", item, last.args[1])

    return tuple(map(shared, items) if last.op == "residue" else items)


class _Parser(ExpressionParser):
    def skip_lead_in(self) -> None:
        if self.peek().kind == "word":
            opening = " ".join(token.text.lower() for token in self.tokens[:_LONGEST_LEAD_IN])
            if found := _LEAD_IN.match(opening):
                del self.tokens[: found[0].count(" ")]

    def items(self) -> Node:
        """Parses one item, or a `list` whose text is the separators between its items."""
        items = [self._item()]
        separators = []
        while separator := self.accept(*_SEPARATORS):
            separators.append(self.accept("and", "or") or separator.replace(";", ","))
            items.append(self._item())
        return Node("list", _sharing_modulus(items), " ".join(separators)) if separators else items[0]

    def _item(self) -> Node:
        if self.op(1) in ("}", ",", ")", "]") and self.peek().kind == "number":  # Most items are one number.
            return self._factor()
        if choice := self._choice():
            return choice
        if self.accept("dots"):
            return node("dots")
        if self.position == 0:
            self.accept("=", "approx", "sim")
        operands = [self._union()]
        relations = []
        while relation := self._relation():
            relations.append(relation)
            operands.append(self._union())
        if op := self.accept("pmod", "mod", "bmod"):
            is_remainder = op == "bmod" and "equiv" not in relations
            operands[-1] = node("remainder" if is_remainder else "residue", operands[-1], self._factor())
        relations = [relation.replace("equiv", "=") for relation in relations]
        return Node("relation", tuple(operands), " ".join(relations)) if relations else operands[0]

    def _relation(self) -> str:
        if self.op() == "sim" and any(token.text == "sum" for token in self.tokens):  # a Fourier series
            self.take()
            return "="
        if self.op() == "not" and self.op(1) in ("=", "in"):
            self.take()
            return "!=" if self.take().text == "=" else "notin"
        return self.accept(*_RELATIONS)

    def _choice(self) -> Node | None:
        """Parses `(C)`, `C)` or `C.`, and the option's text if that follows."""
        is_bracketed = self.op() == "(" and self.op(2) == ")"
        letter = self.peek(is_bracketed)
        if letter.kind not in ("symbol", "word") or len(letter.text) != 1 or not letter.text.isascii():
            return None
        length = 3 if is_bracketed else 2
        after = self.peek(length)
        is_alone = after.kind == "end" or self.op(length) in _SEPARATORS
        if not is_bracketed:
            is_label = letter.in_text or after.kind == "word" or (after.spaced and not self.peek(1).spaced)
            if self.position > 0 or self.op(1) not in ((")", ".", ":") if is_label else (")", ".")):
                return None
        if is_alone:
            if letter.text.islower() and not letter.in_text and letter.text not in "abcde":
                return None
            self.position += length
            return Node("choice", text=letter.text)
        is_arithmetic = self.op(length) in ("^", "*", "/", "+", "(", *_RELATIONS) and not letter.in_text
        if is_arithmetic or letter.text not in ("ABCDEFGHabcde" if letter.in_text else "ABCDEFGH"):
            return None
        self.position += length
        self.accept(":", ".")
        return Node("choice", (self._option_text(),), letter.text)

    def _option_text(self) -> Node:
        """Parses all the rest, which may name no other option. Where it cannot be read, the letter still counts."""
        start = self.position
        rest = self.tokens[self.position :]
        if _DENIAL.search(" ".join(token.text.lower() for token in rest if token.kind == "word")):
            raise Unsupported("a choice followed by a denial")
        if _ANOTHER_OPTION.search(" ".join(token.text for token in rest)):
            with self.nested():
                return self._item()
        text = _Parser(rest)
        self.position = start + len(rest)
        with self.nested(), suppress(Unsupported):
            text.depth = self.depth
            tree = text.items()
            if text.peek().kind == "end":
                return tree
        if rest[0].text in ("^", "*", "/", "_") or any(token.text == "or" for token in rest):
            raise Unsupported("a choice followed by arithmetic or an alternative")
        return node("unread")

    def _union(self) -> Node:
        operands = [self._ratio()]
        operators = []
        while operator := self.accept("cup", "cap", "setminus"):
            operators.append(operator)
            operands.append(self._ratio())
        return Node("set_operation", tuple(operands), " ".join(operators)) if operators else operands[0]

    def _ratio(self) -> Node:
        if special := self._notation() or self._phrase():
            return special
        terms = [self._quantity()]
        while self.accept(":"):
            terms.append(self._quantity())
        return node("ratio", *terms) if len(terms) > 1 else terms[0]

    @cached_property
    def _may_have_notation(self) -> bool:
        return any(
            token.kind == "word" or token.text in ("_", "b", "m") or token.text.isupper()
            for token in self.tokens
        ) or "0x" in "".join(token.text for token in self.tokens)

    def _notation(self) -> Node | None:
        if not self._may_have_notation:
            return None
        length = 0
        while self.peek(length).kind != "end" and self.op(length) not in (*_SEPARATORS, *_RELATIONS):
            length += 1
            if length > _LONGEST_NOTATION:
                return None
        if length < 2 and self.peek().kind != "word":
            return None
        notation = parse_notation(self.tokens[self.position : self.position + length])
        self.position += length if notation else 0
        return notation

    def _phrase(self) -> Node | None:
        first, second = self.peek(), self.peek(1)
        is_date = first.kind == "number" and second.text.lower() in ("of", *MONTHS)
        has_article = first.text in ("a", "A") and second.kind == "word"
        if first.kind != "word" and not is_date and not has_article:
            return None
        words: list[str] = []
        while self.peek().kind in ("word", "number", "symbol") or self._joins_words():
            if (token := self.take()).kind != "op":
                words.append(token.text)
        if self.op() == ":" and not NOT_UNITS.intersection(map(str.lower, words)):  # as in "Area: 12"
            self.tokens[self.position] = Token("op", "=")
        text = " ".join(words)
        if self.op() == "=" and len(words[-1]) == 1:
            if DENIALS.intersection(map(str.lower, words)):
                raise Unsupported("an equation that is denied")
            if any(map(str.isdigit, words[:-1])):
                raise Unsupported("an equation after another value")
        return symbol(text.lower()) if self.op() in ("=", "approx") else Node("phrase", text=text)

    def _joins_words(self) -> bool:
        return self.op() in ("'", ".") or (self.op() == "-" and self.peek(1).kind == "word")

    def _quantity(self) -> Node:
        value = self.sum()
        while self.peek().kind == "word" and (
            size := MULTIPLIERS.get(self.peek().text.lower().removesuffix("s"))
        ):
            if value.op == "multiply" and len(value.args) > _LONGEST_NOTATION:
                raise self.unexpected()
            self.take()
            value = node("multiply", *(value.args if value.op == "multiply" else (value,)), number(size))
        parts: list[str] = []
        while part := self._unit_part(is_first=not parts):
            parts.append(part)
        return Node("unit", (value,), " ".join(filter(str.strip, parts))) if parts else value

    def _unit_part(self, is_first: bool) -> str:
        if self.peek().kind == "word":
            return self.take().text
        if is_first:
            return ""
        if self.op() == "/" and self.op(1) == "(" and self.peek(2).in_text and self.tokens[-1].text == ")":
            del self.tokens[-1], self.tokens[self.position + 1]  # as in J/(mol K)
        if self.op() in ("/", "*", "-") and self.peek(1).kind in ("word", "symbol"):
            return ("/ " if self.take().text == "/" else "") + self.take().text
        if self.accept("^"):
            is_braced = self.accept("{")
            power = self.accept("-") + self.take().text
            if not re.fullmatch("-?[0-9]", power) or (is_braced and not self.accept("}")):
                raise Unsupported("the power of a unit")
            return f"^{power}"
        return " " if self.accept(".") else ""

    def enclosed(self) -> Node:
        op = self.op()
        if op in ("(", "[", "langle"):
            return self._bracketed()
        if op == "{":
            return self._group()
        if self.accept("\\{"):
            return self._set()
        if op.startswith("begin "):
            return self._matrix()
        if self.accept("emptyset"):
            return node("set")
        if self.accept("set R"):
            return node("reals")
        if op.startswith("set "):
            return Node("phrase", text=self.take().text.replace("set ", "mathbb"))
        raise self.unexpected()

    def _bracketed(self) -> Node:
        opening = self.take().text
        inside = self.items()
        brackets = "<>" if opening == "langle" and self.expect("rangle") else opening + self.expect(")", "]")
        if inside.op == "list" and set(inside.text.split()) == {","}:
            return Node("tuple", inside.args, brackets)
        if brackets not in ("()", "[]"):
            raise Unsupported(f"the brackets {brackets} around one entry")
        return inside

    def _group(self) -> Node:
        self.take()
        if self.op() == "}" and len(self.tokens) == 2:
            self.take()
            return node("set")
        inside = self.items()
        if op := self.accept("choose", "over"):
            inside = node("binomial", inside, self.sum()) if op == "choose" else over(inside, self.sum())
        self.expect("}")
        return inside

    def _set(self) -> Node:
        if self.accept("\\}"):
            return node("set")
        bar = 3 if self.op(1) == "in" and self.op(2) == "set R" else 1
        if self.peek().kind == "symbol" and self.op(bar) in ("|", ":"):
            name = self.peek().text
            self.position += bar + 1
            result = Node("set_builder", (self.items(),), name)
        else:
            inside = self.items()
            result = node("set", *(inside.args if inside.op == "list" else (inside,)))
        self.expect("\\}")
        return result

    def _matrix(self) -> Node:
        name = self.take().text.removeprefix("begin ")
        if name not in _MATRICES:
            raise Unsupported(f"the environment {name[:30]}")
        rows = []
        while not self.accept(f"end {name}"):
            cells = [self.sum()]
            while self.accept("&"):
                cells.append(self.sum())
            rows.append(node("row", *cells))
            if self.op() != f"end {name}":
                self.expect("row")
        if len({len(row.args) for row in rows}) != 1:
            raise Unsupported("a matrix whose rows differ in length")
        return node("matrix", *rows)
