"""Undoing ways of laying an answer out on the page, so that the parser meets one form of each."""

from evaluator.verifier.lex.tokens import Token, top_level
from evaluator.verifier.lex.units import known_unit
from evaluator.verifier.limits import Unsupported

_STACKS = ("cases", "aligned", "align", "gathered")


def straighten(tokens: list[Token]) -> list[Token]:
    return _without_aside(_bracketed_modulus(_unit_fraction(_unstacked(tokens))))


def _unstacked(tokens: list[Token]) -> list[Token]:
    """Turns assignments on separate lines into a list."""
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
    r"""Rewrites a final \frac{\text{km}}{\text{h}} as km/h."""
    if len(tokens) < 8 or tokens[-1].text != "}":
        return tokens
    *_, start, top, bottom = 0, 0, 0, *(index for index, _ in top_level(tokens))
    if not start or tokens[start].text != "frac":
        return tokens
    parts = []
    for part in (tokens[top + 1 : bottom - 1], tokens[bottom + 1 : -1]):
        names = [token for token in part if token.kind in ("word", "symbol")]
        if (
            not part
            or part[0] not in names
            or not all(name.in_text and known_unit(name.text) for name in names)
        ):
            return tokens
        parts.append([token._replace(kind="word") if token in names else token for token in part])
    return [*tokens[:start], *parts[0], Token("op", "/"), *parts[1]]


def _bracketed_modulus(tokens: list[Token]) -> list[Token]:
    """Drops the brackets of `(mod 7)`."""
    texts = [token.text for token in tokens]
    for index in reversed(range(1, len(texts))):
        if (
            texts[index] in ("mod", "bmod")
            and texts[index - 1] == "("
            and texts[index + 2 : index + 3] == [")"]
        ):
            tokens = [*tokens[: index - 1], Token("op", "mod"), tokens[index + 1], *tokens[index + 3 :]]
    return tokens


def _without_aside(tokens: list[Token]) -> list[Token]:
    """Separates a closing remark in brackets from the value.

    A remark in brackets at the end is no factor: it is another form, a unit or an option's letter.
    """
    if not tokens or tokens[-1].text != ")":
        return tokens
    depth = 0
    for start in reversed(range(len(tokens))):
        depth += (tokens[start].text == ")") - (tokens[start].text == "(")
        if depth == 0:
            break
    before = tokens[:start]
    inside = tokens[start + 1 : -1]
    if not before or not inside or not (before[-1].kind == "number" or before[-1].text in ("}", "pi", "%")):
        return tokens
    if inside[0].text in ("=", "approx", "or"):
        return before + inside
    is_words = all(token.kind == "word" or token.text in ("/", "^", "2", "3", "h", "s") for token in inside)
    if inside[0].kind == "word" and inside[0].text != "base" and is_words:
        return before + inside
    if tokens[start].in_text and not before[-1].in_text and inside[0].text != "base":
        if len(inside) == 1 and inside[0].text in ("A", "B", "C", "D", "E"):
            return tokens[start:] + before
        raise Unsupported("a remark in brackets")
    return tokens
