"""A position in a list of tokens, for the parsers."""

from typing import Self

from evaluator.errors import shorten
from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.limits import MAX_DEPTH, OverLimit, Unsupported

_END = Token("end", "")


class Cursor:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.position = 0
        self.depth = 0

    def peek(self, ahead: int = 0) -> Token:
        index = self.position + ahead
        return self.tokens[index] if index < len(self.tokens) else _END

    def op(self, ahead: int = 0) -> str:
        """Returns the operator there, or "" if the token is of another kind."""
        index = self.position + ahead
        token = self.tokens[index] if index < len(self.tokens) else _END
        return token.text if token.kind == "op" else ""

    def take(self) -> Token:
        token = self.peek()
        self.position += 1
        return token

    def accept(self, *ops: str) -> str:
        token = self.tokens[self.position] if self.position < len(self.tokens) else _END
        if token.text not in ops or token.kind != "op":
            return ""
        self.position += 1
        return token.text

    def expect(self, *ops: str) -> str:
        if op := self.accept(*ops):
            return op
        raise self.unexpected()

    def unexpected(self) -> Unsupported:
        token = self.peek()
        if token.kind == "end":
            return Unsupported("it ends too early")
        is_command = token.kind == "op" and token.text.isalpha() and token.text not in ("or", "and")
        return Unsupported(
            f"unexpected {chr(92) + shorten(token.text) if is_command else repr(shorten(token.text))}"
        )

    def nested(self) -> Self:
        """Counts one level of nesting, and enforces the limit."""
        return self

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise OverLimit(f"more than {MAX_DEPTH} levels of nesting")

    def __exit__(self, *error: object) -> None:
        self.depth -= 1
