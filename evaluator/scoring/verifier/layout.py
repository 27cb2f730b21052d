"""Undoing ways of laying an answer out on the page, so that the parser meets one form of each."""

from evaluator.scoring.verifier.limits import Unsupported
from evaluator.scoring.verifier.tokens import Token
from evaluator.scoring.verifier.units import known_unit

_STACKS = ("cases", "aligned", "align", "gathered")


def straighten(tokens: list[Token]) -> list[Token]:
    return _without_aside(_unit_fraction(_unstacked(tokens)))


def _unstacked(tokens: list[Token]) -> list[Token]:
    """One assignment a line is a list."""
    if len(tokens) < 3 or not any(
        (tokens[0].text, tokens[-1].text) == (f"begin {s}", f"end {s}") for s in _STACKS
    ):
        return tokens
    inside = [token._replace(text=",") if token[:2] == ("op", "row") else token for token in tokens[1:-1]]
    inside = [token for token in inside if token.text != "&"]
    following = [*inside[1:], Token("op", ",")]
    return [
        token for token, after in zip(inside, following, strict=False) if not token.text == after.text == ","
    ]


def _unit_fraction(tokens: list[Token]) -> list[Token]:
    r"""A final \frac{\text{km}}{\text{h}} is km/h."""
    tail = tokens[-7:]
    shape = ["unit" if token.in_text and known_unit(token.text) else token.text for token in tail]
    if len(tokens) == len(tail) or shape != ["frac", "{", "unit", "}", "{", "unit", "}"]:
        return tokens
    return [*tokens[:-7], tail[2]._replace(kind="word"), Token("op", "/"), tail[5]._replace(kind="word")]


def _without_aside(tokens: list[Token]) -> list[Token]:
    """A remark in brackets at the end is no factor: it is another form, a unit or an option's letter."""
    if not tokens or tokens[-1].text != ")":
        return tokens
    depth = 0
    for start in reversed(range(len(tokens))):
        depth += (tokens[start].text == ")") - (tokens[start].text == "(")
        if depth == 0:
            break
    before, inside = tokens[:start], tokens[start + 1 : -1]
    if not before or not inside or not (before[-1].kind == "number" or before[-1].text in ("}", "pi", "%")):
        return tokens
    if inside[0].text in ("=", "approx"):
        return before + inside
    if len(inside) == 1 and inside[0].kind == "word" and known_unit(inside[0].text):
        return before + inside
    if tokens[start].in_text and not before[-1].in_text and inside[0].text != "base":
        if len(inside) == 1 and inside[0].text in ("A", "B", "C", "D", "E"):
            return tokens[start:] + before
        raise Unsupported("a remark in brackets")
    return tokens
