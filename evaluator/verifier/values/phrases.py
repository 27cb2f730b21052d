"""Reading words."""

from evaluator.verifier.lex.vocabulary import MONTHS, MULTIPLIERS, NUMBER_WORDS
from evaluator.verifier.parse.tree import Node, node, number
from evaluator.verifier.values.real_sets import REALS
from evaluator.verifier.values.types import Collection, Scalar, Value, Words

_NOTHING = Collection((), counts_repeats=False)
_MEANINGS: dict[str, Value] = {
    **dict.fromkeys(
        ("no solution", "no solutions", "no real solution", "no real solutions", "empty set"), _NOTHING
    ),
    **dict.fromkeys(("all real numbers", "all reals", "real numbers", "all real x"), REALS),
    "dne": Words(("does", "not", "exist")),
}


def read_phrase(text: str) -> Value:
    words = text.casefold().split()
    if len(words) > 1 and words[0] in ("a", "an", "the"):
        del words[0]
    if (meaning := _MEANINGS.get(" ".join(words))) is not None:
        return meaning
    if (spelt := _number_in_words(words)) is not None:
        return Scalar(spelt)
    date = [MONTHS.get(word, word) for word in words if word != "of"]
    if len(date) == 2 and sum(word in MONTHS for word in date) == 1 and any(map(str.isdigit, date)):
        return Words(tuple(sorted(date, key=str.isdigit)))
    return Words(tuple(words))


def _number_in_words(words: list[str]) -> Node | None:
    """Reads a number below 100 in up to two words, with a sign before or a multiplier after."""
    if len(words) > 1 and words[0] in ("negative", "minus") and words[1] not in ("negative", "minus"):
        size = _number_in_words(words[1:])
        return None if size is None else node("negate", size)
    if words in (["half"], ["one", "half"]):
        return number("0.5")
    multiplier = MULTIPLIERS.get(words[-1])
    values = [NUMBER_WORDS.get(word, -1) for word in (words[:-1] if multiplier else words)]
    if (len(values) == 1 and values[0] >= 0) or (len(values) == 2 and values[0] >= 20 and 0 < values[1] < 10):
        return number(sum(values) * (multiplier or 1))
    return None
