"""Telling what a run of letters is: a word, a function, a unit, or a product of variables."""

import re
from collections.abc import Iterator

from evaluator.verifier.lex import vocabulary
from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.lex.units import known_unit

_PLAIN_OPERATORS = {
    "or": "or",
    "and": "and",
    "inf": "infty",
    "infty": "infty",
    "infinity": "infty",
    "oo": "infty",
    "mod": "mod",
    "modulo": "mod",
}
# Written without backslashes or spaces, as in 2pir or isqrt(3).
_RUN_TOGETHER = re.compile(r"([abinrxy]?)(pi|sqrt|sin|cos|tan|ln|log)([xyzri]?)")
_ENDS_OPERAND = (")", "}", "]", "pi", "degree", "circ", "%")
_STARTS_ITEM = (",", ";", "or", "and", "=", "approx", "\\{", "quad")
_UNIT_LETTERS = "msghlLNJWVCFK"  # M and k would multiply.
_SPACED_UNIT_LETTERS = "ABGHMST"
_ALSO_PRODUCTS = (
    "mg",
    "gm",
    "nm",
    "ms",
    "hr",
    "in",
    "dm",
    "pa",
    "yr",
    "wk",
    "pc",
    "au",
    "ly",
    "ns",
    "sr",
    "db",
    "hp",
)
# Outside \text, most prefixed symbols are as likely to be products, as kT is.
_NEVER_PRODUCTS = re.compile(r".?(?:eV|Hz|mol|Pa|pc|yr|Wh|bps)|[kMGT]B|[kM][JW]|mL")
_NOT_WORDS = frozenset({*_PLAIN_OPERATORS, *vocabulary.FUNCTIONS, *vocabulary.GREEK, "base"})
_END = Token("end", "")


def classify(tokens: list[Token]) -> list[Token]:
    done: list[Token] = []
    has_variable = False
    for index, token in enumerate(tokens):
        previous = done[-1] if done else _END
        if previous.kind == "number" and len(done) > 1 and done[-2].text == "frac":
            previous = Token("op", "}")  # \frac12 ends as \frac{1}{2} does.
        if token.kind == "letters":
            following = [*tokens[index + 1 : index + 3], _END, _END]
            if _is_unit_in_brackets(done, token, following):
                pieces = [token._replace(kind="word")]
            else:
                pieces = list(_pieces(token, previous, following, has_variable))
        elif token[:2] == ("op", "quad"):
            pieces = _wide_space(previous, [*tokens[index + 1 : index + 3], _END, _END])
        else:
            pieces = [token]
        for piece in pieces:
            has_variable = piece.kind == "symbol" or (has_variable and piece.text not in _STARTS_ITEM)
        done += pieces
    return done


def _is_unit_in_brackets(before: list[Token], token: Token, following: list[Token]) -> bool:
    """Returns whether a token is the first word in brackets, as in `12 (pears)` or `5 (cm)`."""
    if len(before) < 2 or before[-1].text != "(" or not _ends_operand(before[-2]) or len(token.text) < 2:
        return False
    if token.text in vocabulary.FUNCTIONS and following[0].text not in (")", "/"):
        return False
    is_known = known_unit(token.text) is not None and (before[-1].spaced or token.text not in _ALSO_PRODUCTS)
    is_word = len(token.text) > 2 and looks_like_word(token.text) and token.text.lower() not in _NOT_WORDS
    return (is_known or is_word) and (following[0].text in (")", "/", "^") or following[0].kind == "letters")


def _wide_space(previous: Token, following: list[Token]) -> list[Token]:
    r"""Reads a \quad as a separator between two answers, and elsewhere as a space."""
    if following[1].text == "=" and following[0].kind != "op":
        return [Token("op", ",")] if _ends_operand(previous) else []
    is_aside = following[0].text == "(" and following[1].text in ("=", "approx")
    starts_answer = following[0].kind == "number" or following[0].text in ("frac", "sqrt", "pi", "-", "(")
    may_be_option = previous.text == ")" and following[0].text != "("
    joins_answers = starts_answer and _ends_operand(previous) and not is_aside and not may_be_option
    return [Token("op", "or")] if joins_answers else []


def _ends_operand(token: Token) -> bool:
    return token.kind == "number" or (token.kind == "op" and token.text in _ENDS_OPERAND)


def _pieces(token: Token, previous: Token, following: list[Token], has_variable: bool) -> Iterator[Token]:
    run = token.text
    lower = token.text.lower()
    is_last = following[0].kind == "end" or following[0].text in (*_STARTS_ITEM, ".", ")")
    if lower in _PLAIN_OPERATORS:
        yield token._replace(kind="op", text=_PLAIN_OPERATORS[lower])
    elif run in "xX" and previous.kind == "number" and [each.text for each in following[:2]] == ["10", "^"]:
        yield token._replace(kind="op", text="*")
    elif run == "U" and previous.text in (")", "]", "\\}") and following[0].text in ("(", "[", "\\{", "{"):
        yield token._replace(kind="op", text="cup")
    elif (run == "in" and previous.kind == "symbol" and following[0].text in ("(", "[", "{", "\\{")) or (
        run in ("max", "min") and following[0].text in ("(", "\\{")
    ):
        yield token._replace(kind="op")
    elif lower in vocabulary.FUNCTIONS and not is_last and not _is_seconds(token, previous, following):
        yield token._replace(kind="function", text=vocabulary.FUNCTIONS[lower])
    elif lower in ("const", "constant") and previous.text == "+":
        yield Token("symbol", "C")
    elif lower == "pi":
        yield token._replace(kind="op", text="pi")
    elif run in vocabulary.GREEK:
        yield token._replace(kind="symbol")
    elif together := _RUN_TOGETHER.fullmatch(run):
        before, name, after = together.groups()
        yield from (token._replace(kind="symbol", text=letter) for letter in before)
        yield Token("op" if name == "pi" else "function", name)
        yield from (Token("symbol", letter) for letter in after)
    elif _is_unit(token, previous, following, has_variable) or _is_word(token, previous, following):
        yield token._replace(kind="word")
    elif run.isupper():  # AB is a segment, not a product.
        yield token._replace(kind="symbol")
    else:
        yield token._replace(kind="symbol", text=run[0])
        yield from (Token("symbol", letter) for letter in run[1:])


def _is_seconds(token: Token, previous: Token, following: list[Token]) -> bool:
    """Tells the unit of `m/sec^2` and `sec^{-1}` from the secant."""
    is_among_units = previous.kind == "word" or previous.text == "/" or following[0].text == "/"
    return (
        token.in_text
        and token.text.endswith("sec")
        and (is_among_units or (token.set_off and following[0].text == "^"))
    )


def _is_unit(token: Token, previous: Token, following: list[Token], has_variable: bool) -> bool:
    run = token.text
    if token.in_text and token.spaced and len(run) > 1 and _ends_operand(previous) and not has_variable:
        return True
    if not (known_unit(run) or run.lower() in ("am", "pm", *vocabulary.UNIT_POWERS)):
        return False
    if len(run) == 1 and run not in _UNIT_LETTERS:
        is_apart = token.set_off or previous.kind == "word" or previous.text in ("/", "*")
        if not (run in _SPACED_UNIT_LETTERS and token.in_text and is_apart and not has_variable):
            return False
    if previous.kind == "word" or previous.text in ("degree", "circ"):
        return True
    if token.in_text:
        return (
            _ends_operand(previous)
            or previous.text in ("/", "*")
            or (token.spaced and previous.kind == "symbol")
        )
    if (
        has_variable
        or following[0].text in ("+", "-", "=", "(")
        or not (_ends_operand(previous) or previous.text == "/")
    ):
        return False
    if len(run) > 1:
        if run in vocabulary.UNIT_SYMBOLS and run.lower() not in vocabulary.UNITS:
            return token.spaced and _NEVER_PRODUCTS.fullmatch(run) is not None
        return (
            run not in _ALSO_PRODUCTS or previous.text == "/" or (token.spaced and previous.kind == "number")
        )
    # A lone letter is a variable, except in a rate such as m/s or km/h.
    if previous.text == "/":
        return False
    return token.spaced and following[0].text == "/" and following[1].text in ("s", "h", "min", "sec", "hr")


def _is_word(token: Token, previous: Token, following: list[Token]) -> bool:
    run = token.text
    if not run.isascii():
        return True
    if len(run) == 1:
        return False
    if run.isupper():
        return len(run) > 4 or run.lower() in vocabulary.SHORT_WORDS or previous.kind == "word"
    if token.in_text or previous.kind == "word":
        return True
    starts_item = previous.kind == "end" or previous.text in _STARTS_ITEM
    is_alone = starts_item and (
        following[0].kind in ("end", "letters", "number") or following[0].text in (*_STARTS_ITEM, ":")
    )
    if run.lower() in vocabulary.SHORT_WORDS:
        return (is_alone and previous.text != "=") or (token.spaced and len(run) > 2)
    if len(set(run)) < len(run):  # Nobody writes a square as xx.
        return is_alone or len(run) > 3
    if is_alone and run.istitle() and len(run) > 2:
        return True
    return looks_like_word(run) and len(run) >= (3 if is_alone else 4 if token.spaced else 5)


def looks_like_word(run: str) -> bool:
    """Returns whether letters are a word.

    It has a vowel, and is not a few neighbours in the alphabet (abc, xyz) or letters in order (abxy).
    """
    letters = sorted(run.lower())
    are_neighbours = ord(letters[-1]) - ord(letters[0]) < len(run) and len(set(letters)) == len(run)
    is_in_order = len(run) < 5 and list(run) == letters
    has_coordinates = len(run) < 5 and len(set(run) & set("xyz")) > 1
    return bool(set(letters) & set("aeiouy")) and not (are_neighbours or is_in_order or has_coordinates)
