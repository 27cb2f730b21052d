"""Finding the one value that a sentence or a line of working ends in, for `scoring.generous`."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from evaluator.verifier.lex import vocabulary
from evaluator.verifier.lex.conditions import OPENERS
from evaluator.verifier.lex.tokens import Token, top_level
from evaluator.verifier.lex.units import known_unit
from evaluator.verifier.lex.vocabulary import words
from evaluator.verifier.lex.words import looks_like_word

DOUBTS = words(
    "not cannot never neither nor t maybe perhaps possibly probably either wrong incorrect false unless except than "
    "between instead alternatively also otherwise could might check consider try test examine"
)
_SMALL_WORDS = vocabulary.SHORT_WORDS | words("be it so we in as by if an he do up my for how its got")
_MATHS = frozenset({*vocabulary.FUNCTIONS, *vocabulary.GREEK}) | words("pi or and inf infty infinity mod")
_COPULAS = words("is are equals be was were becomes gives get gets yields")
_FILLERS = words(
    "exactly approximately about equal to precisely just then therefore thus a total of given by"
)
_CONSEQUENCES = words("implies so thus hence therefore")
_PREMISES = words("given with since for let when as using from because")
# Before or after a number, these make it part of another value.
_OPERATIONS = vocabulary.NOT_UNITS - words(
    "is be to from through can about around approx approximately when if"
)
_OPERATIONS |= words(
    "times square cube squared cubed multiple factor divisor divisible reciprocal form raised"
)
# These do so only before it, as in "the digits of 48" and not "48 digits".
_LEADS = words(
    "inverse logarithm digits coprime exceeds complement opposite sine cosine apart example instance infinitely "
    "ends ending step permutation permutations after before next previous following preceding successor predecessor"
)
_AFFIRMATIONS = words("the our correct right optimal minimal maximal")
_SEPARATORS = (",", ";", "and", "or", "quad")
_SHORTEST_SENTENCE = 4


def stated_value(tokens: Sequence[Token]) -> list[Token] | None:
    """Returns None where there is no prose, or where it denies its value or offers more than one."""
    texts = [token.text.lower() for token in tokens]
    if texts[:1] in (["yes"], ["no"], ["true"], ["false"]) and texts[1:2] in ([","], ["."], [";"], [":"]):
        opposites = "no not false" if texts[0] in ("yes", "true") else "yes true"
        doubts = words(f"{opposites} maybe perhaps unless or but wrong wait actually")
        return [tokens[0]] if doubts.isdisjoint(texts[1:]) else None
    ending = _last_step(tokens)
    if ending is None or _is_doubted(ending):
        return None
    clause = _last_clause(ending)
    value = _value_in(clause) if any(_word_flags(clause)) else clause
    return value if value and len(value) < len(tokens) else None


def _is_doubted(tokens: Sequence[Token]) -> bool:
    return any(
        token.text.lower() in DOUBTS and (token.text != "t" or before.text == "'")
        for before, token in pairwise([Token("end", ""), *tokens])
    )


def _word_flags(tokens: Sequence[Token]) -> list[bool]:
    """Tells of each token whether it is a word of the sentence, and not maths."""
    flags = []
    for token in tokens:
        run = token.text.lower()
        is_long = looks_like_word(run) if len(run) == 3 else len(run) > 3 and not set(run).isdisjoint("aeiou")
        is_word = len(run) > 1 and (token.in_text or run in _SMALL_WORDS or is_long)
        flags.append(token.kind == "letters" and is_word and run not in _MATHS)
    for index, (token, after) in enumerate(pairwise(tokens)):
        is_article = token.text in ("a", "A", "I") and flags[index + 1] and after.text not in _COPULAS
        flags[index] |= is_article and (index == 0 or flags[index - 1])
    return flags


def _last_step(tokens: Sequence[Token]) -> list[Token] | None:
    """Returns what follows the last full stop or implication, unless an earlier step offers another answer."""
    cuts = [index for index, token in top_level(tokens) if token.text.lower() in (".", *_CONSEQUENCES)]
    steps = [list(tokens[start + 1 : end]) for start, end in pairwise([-1, *cuts, len(tokens)])]
    while len(steps) > 1 and all(_word_flags(steps[-1])) and not _is_doubted(steps[-1]):
        steps.pop()
    for step in filter(None, steps[:-1]):
        texts = {token.text.lower() for token in step}
        is_working = not texts.isdisjoint(("=", "<", "<=", ">", ">=", "equiv"))
        value = step if not any(_word_flags(step)) else _value_in(step) or []
        is_number = any(token.kind == "number" for token in value) and all(
            each.kind != "letters" for each in value
        )
        if texts & {"or", "if", "case"} or (is_number and not is_working):
            return None
    return _trimmed(steps[-1])


def _last_clause(tokens: list[Token]) -> list[Token]:
    """Returns the last equation of several, if the others are its premises. `x = 2, y = 8` stays whole."""
    cuts = [index for index, token in top_level(tokens) if token.text in (",", ";")]
    earlier, last = tokens[: cuts[-1] if cuts else 0], _trimmed(tokens[cuts[-1] :] if cuts else [])
    signs = [index for index, token in top_level(last) if token.text == "="]
    if not earlier or not signs or any(token.text == "or" for token in tokens):
        return tokens
    if earlier[0].text.lower() in _PREMISES and len(cuts) == 1:
        return last
    names = {token.text for token, after in pairwise(earlier) if after.text == "=" and token.kind != "number"}
    known = (names - {"}", ")"}) | {earlier[-1].text}
    is_worked = len(signs) > 1 or any(
        token.text in ("+", "-", "*", "/", "frac") for token in last[: signs[0]]
    )
    builds_on = any(token.text in known for token in last[int(signs[0] == 1) : signs[-1]])
    return last if is_worked and builds_on else tokens


def _value_in(tokens: list[Token]) -> list[Token] | None:
    """Returns the maths after a sentence's last "is", or else its only equation, or else its only number."""
    flags = _word_flags(tokens)
    texts = [token.text.lower() for token in tokens]
    runs = [list(run) for is_word, run in groupby(range(len(tokens)), flags.__getitem__) if not is_word]
    spans = [(run[0], run[-1] + 1) for run in runs if _trimmed(tokens[run[0] : run[-1] + 1])]
    numbers = [span for span in spans if _has_number(tokens[slice(*span)])]
    stated = [span for span in spans if _follows_copula(texts, span[0])]
    # What follows a value after "when" or "where" is its condition.
    first = next((end for start, end in spans if start == 0 or (start, end) in stated), len(texts))
    cut = next((index for index in range(first, len(texts)) if texts[index] in OPENERS), len(texts))
    stated = [span for span in stated if span[0] < cut]
    equations = [span for span in spans if "=" in texts[slice(*span)] and span[0] < cut]
    if stated:
        start, end = stated[-1]
        if len(stated) > 1 and not {*_SEPARATORS, "while", "but"}.isdisjoint(texts[stated[0][0] : start]):
            return None
    elif len(equations or numbers) == 1:
        [(start, end)] = equations or numbers
        is_bound = (
            texts[max(0, start - 2) : start] in (["at", "least"], ["at", "most"])
            and start > _SHORTEST_SENTENCE
        )
        if (
            start >= cut
            or texts[start] in _SEPARATORS
            or (equations and vocabulary.DENIALS.intersection(texts[:start]))
        ):
            return None
        if (
            not equations
            and not is_bound
            and any(_is_operation(text) or text in _LEADS for text in texts[:start])
        ):
            return None
    else:
        return None
    others = [span for span in spans if span in numbers or "=" in texts[slice(*span)]]
    # Another number or equation that "and" or a comma joins on is a second answer.
    if any(first >= end and not set(_SEPARATORS).isdisjoint(texts[end - 1 : last]) for first, last in others):
        return None
    word, beyond = [*texts[end : end + 2], "", ""][:2]
    if word in vocabulary.MULTIPLIERS or (known_unit(word) and word != "in"):
        return _trimmed(tokens[start : end + 1])
    is_range = word in ("to", "through") and beyond and not flags[end + 1]
    is_changed = (_is_operation(word) and (word != "times" or beyond)) or (
        word == "to" and "power" in texts[end:]
    )
    if word in ("is", "was") and not stated and beyond not in _AFFIRMATIONS:  # as in "5 is too small"
        return None
    if is_range or is_changed or texts[end - 1] in ("or", "and") or (word and not tokens[end].spaced):
        return None
    return _trimmed(tokens[start:end])


def _has_number(tokens: list[Token]) -> bool:
    """Returns whether the tokens hold a number.

    The subscript of a chemical formula, which is set as text, is no number.
    """
    is_formula = (tokens[0].in_text and tokens[0].text.isupper()) or tokens[0].text == "_"
    pairs = pairwise(each for each in [Token("end", ""), *tokens] if each.text != "{")
    return any(token.kind == "number" and not (is_formula and before.text == "_") for before, token in pairs)


def _is_operation(word: str) -> bool:
    return (
        word in _OPERATIONS
        or vocabulary.NOT_IN_UNITS.search(word) is not None
        or word.removesuffix("s") in _OPERATIONS
        or (word.endswith("ths") and not known_unit(word))
    )


def _follows_copula(texts: Sequence[str], start: int) -> bool:
    before = next((text for text in reversed(texts[:start]) if text not in _FILLERS), "")
    return before in _COPULAS or (start > 0 and texts[start] == ":")


def _trimmed(tokens: list[Token]) -> list[Token]:
    kept = [index for index, token in enumerate(tokens) if token.text not in (*_SEPARATORS, ".", ":", "row")]
    return tokens[kept[0] : kept[-1] + 1] if kept else []
