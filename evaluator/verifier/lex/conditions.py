"""Finding a condition that trails an answer, as in `2n for all n > 1`."""

import re
from collections.abc import Sequence

from evaluator.verifier.lex.tokens import Token, top_level

OPENERS = frozenset(
    {"for", "forall", "where", "when", "whenever", "with", "if", "provided", "assuming", "at"}
)
# With one of these, more than one case or answer is on offer.
_ALTERNATIVES = frozenset({"or", "otherwise", "else", "except", "unless", "not", "but", "only"})
BOUNDS = frozenset({"<", "<=", ">", ">=", "!=", "in", "notin"})
_DECLARATION = re.compile(r"(?:[A-Za-z] (?:_ (?:\w|\{ \w \}) )?(?:, )?){1,4}in set [RC]")
_LOOK_AHEAD = 28


def split_condition(tokens: Sequence[Token]) -> tuple[list[Token], list[Token]] | None:
    """Returns the answer and its one condition. That starts at a word, or is a bound after a comma or in brackets."""
    outer = list(top_level(tokens))
    start = next((index for index, _ in outer if index and _starts_condition(tokens, index, outer[-1][0])), 0)
    head = list(tokens[:start])
    tail = list(tokens[start:])
    while head and head[-1].text in (",", ";", "quad", "row", "."):
        head.pop()
    words = [token.text.lower() for token in tail]
    if (
        not head
        or len(tail) < 2
        or _ALTERNATIVES.intersection(words)
        or ("(" in words[1:] and _has_case(tail[1:]))
    ):
        return None
    first = next((index for index, word in enumerate(words) if word not in (",", ";", "quad", "(")), 0)
    if OPENERS.intersection(words[first + 1 :]) and _has_separator_before_opener(words[first + 1 :]):
        return None
    # The answer's own name, given another value, is a second answer.
    is_named = any(token.text == "=" for token in head)
    return (
        None if is_named and "=" in words and head[0].text in (token.text for token in tail) else (head, tail)
    )


def _starts_condition(tokens: Sequence[Token], index: int, last_outer: int) -> bool:
    token = tokens[index]
    if token.text.lower() in OPENERS:
        return True
    is_aside = token.text == "(" and index == last_outer and tokens[-1].text == ")"
    if not is_aside and token.text not in (",", ";", "quad"):
        return False
    rest = [each for each in tokens[index + 1 : index + _LOOK_AHEAD] if each.text != "quad"]
    if is_aside and rest and rest[0].text.lower() in OPENERS:
        return True
    rest = rest[1:] if rest and rest[0].text == "-" else rest
    if rest and rest[0].text in ("|", "lvert"):  # a radius of convergence, as in |x - 2| < 1
        rest = rest[1:2] + [each for each in rest if each.text in BOUNDS][:1] + rest[-1:]
    if len(rest) > 2 and rest[0].kind == "number" and rest[1].text in ("<", "<="):  # as in 0 < x < 1
        rest = rest[2::-1]
    if rest and rest[0].text == "Re":  # a region of convergence, as in Re(s) > 0
        rest = [each for each in rest[1:] if each.text not in ("(", ")", "{", "}", "\\{", "\\}")]
    # A bound is on a letter of the answer, which the answer does not bound itself: `x > 0, x != 1` is one set.
    if (
        len(rest) < 3
        or rest[0].kind not in ("letters", "symbol")
        or any(each.text in BOUNDS for each in tokens[:index])
    ):
        return False
    is_range = rest[1].text == "=" and tokens[-1 - is_aside].text == "dots"
    named = max((place for place in range(index) if tokens[place].text == "="), default=0)
    letters = {letter for each in tokens[0 if is_aside else named : index] for letter in _letters(each)}
    is_declared = _DECLARATION.match(" ".join(each.text for each in rest)) is not None
    return (rest[1].text in (*BOUNDS, "is") or is_range or is_declared) and (
        is_aside or rest[0].text in letters
    )


def _letters(token: Token) -> Sequence[str]:
    if token.kind == "letters":
        return token.text
    return [token.text] if token.kind == "symbol" else []


def _has_case(tail: Sequence[Token]) -> bool:
    """Returns whether a second relation follows in brackets, as in `1 (n = 1), 2n (n > 1)`."""
    outer = {index for index, _ in top_level(tail)}
    return any(token.text in (*BOUNDS, "=") and index not in outer for index, token in enumerate(tail))


def _has_separator_before_opener(words: Sequence[str]) -> bool:
    """Tells `if n is even, n + 1 if n is odd` from `for all n with n > 1`."""
    last = max(index for index, word in enumerate(words) if word in OPENERS)
    is_apart = any(word in (",", ";", "and", "row", "quad", ".") for word in words[:last])
    return words[last] == "if" or (is_apart and words[last] not in ("where", "with"))
