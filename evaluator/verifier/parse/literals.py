"""Parsing numbers: decimals, repeating decimals, scientific notation and mixed numbers."""

from evaluator.verifier.limits import Unsupported
from evaluator.verifier.parse.cursor import Cursor
from evaluator.verifier.parse.tree import Node, node, number, over

_MIXED_FORMS = (
    ("frac", "{", "#", "}", "{", "#", "}"),
    ("frac", "{", "#", "}", "#"),
    ("frac", "#", "{", "#", "}"),
    ("#", "/", "#"),
)


def parse_number(cursor: Cursor) -> Node:
    text = cursor.take().text
    if "e" in text:
        mantissa, exponent = text.split("e")
        size = number(exponent.lstrip("+-"))
        power = node("power", number(10), node("negate", size) if exponent.startswith("-") else size)
        return node("multiply", number(mantissa), power)
    if "." in text and (cycle := _cycle(cursor, text)):
        shift = "0" * len(text.partition(".")[2])
        return node("add", number(f"0{text}0"), over(number(cycle), number("9" * len(cycle) + shift)))
    if text.endswith("."):
        raise cursor.unexpected()
    if text.isdigit() and (fraction := _proper_fraction(cursor)):
        return node("add", number(text), fraction)
    return number(text)


def take_digit(cursor: Cursor) -> Node:
    r"""Takes a single digit. TeX gives a command one character, so `\frac12` is a half."""
    token = cursor.peek()
    if not token.text[0].isdigit():
        raise cursor.unexpected()
    if len(token.text) == 1:
        cursor.take()
    elif token.text[1] in ".e":
        raise cursor.unexpected()
    else:
        cursor.tokens[cursor.position] = token._replace(text=token.text[1:], spaced=False)
    return number(token.text[0])


def _cycle(cursor: Cursor, before: str) -> str:
    """Parses the digits that repeat: under a bar, between two dots, or in brackets straight after the point."""
    if cursor.accept("overline"):
        cycle = _marked_digits(cursor)
        while cursor.accept("overline"):
            cycle += _marked_digits(cursor)
        return cycle
    if cursor.accept("dot"):
        cycle = _marked_digits(cursor)
        if cursor.peek().text.isdigit() and cursor.op(1) == "dot":
            cycle += cursor.take().text
        return cycle + _marked_digits(cursor) if cursor.accept("dot") else cycle
    if (
        cursor.op() == "("
        and cursor.peek(1).text.isdigit()
        and cursor.op(2) == ")"
        and not cursor.peek().spaced
    ):
        if not before.endswith("."):
            raise Unsupported(
                f"{before}({cursor.peek(1).text}), which may be a product or a repeating decimal"
            )
        cursor.position += 3
        return cursor.tokens[cursor.position - 2].text
    return ""


def _marked_digits(cursor: Cursor) -> str:
    is_braced = cursor.accept("{")
    if cursor.peek().kind != "number" or not cursor.peek().text.isdigit():
        raise cursor.unexpected()
    if not is_braced:
        return take_digit(cursor).text
    digits = cursor.take().text
    cursor.expect("}")
    return digits


def _proper_fraction(cursor: Cursor) -> Node | None:
    if cursor.op() != "frac" and cursor.peek().kind != "number":
        return None
    ahead = [cursor.peek(offset) for offset in range(7)]
    shape = tuple("#" if token.kind == "number" and token.text.isdigit() else token.text for token in ahead)
    digits = [token.text for token, kind in zip(ahead, shape, strict=True) if kind == "#"]
    if shape[:2] == ("frac", "#") and len(digits[0]) == 2:
        length = 2
        top = digits[0][0]
        bottom = digits[0][1]
    elif shape[:3] == ("frac", "#", "#") and len(digits[0] + digits[1]) == 2:
        length = 3
        top = digits[0]
        bottom = digits[1]
    elif form := next((form for form in _MIXED_FORMS if shape[: len(form)] == form), None):
        length = len(form)
        top = digits[0]
        bottom = digits[1]
    else:
        return None
    width = max(len(top), len(bottom))
    if top.zfill(width) >= bottom.zfill(width):
        return None
    cursor.position += length
    return over(number(top), number(bottom))
