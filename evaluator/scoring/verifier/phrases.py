"""Reading words."""

from evaluator.scoring.verifier.real_sets import REALS
from evaluator.scoring.verifier.tree import number
from evaluator.scoring.verifier.values import Collection, Scalar, Value, Words
from evaluator.scoring.verifier.vocabulary import MONTHS, NUMBER_WORDS

_NOTHING = Collection((), counts_repeats=False)
_MEANINGS: dict[str, Value] = {
    **dict.fromkeys(("no solution", "no solutions", "empty set"), _NOTHING),
    **dict.fromkeys(("all real numbers", "all reals", "real numbers"), REALS),
}


def read_phrase(text: str) -> Value:
    words = text.casefold().split()
    if len(words) > 1 and words[0] in ("a", "an", "the"):
        del words[0]
    if (meaning := _MEANINGS.get(" ".join(words))) is not None:
        return meaning
    values = [NUMBER_WORDS.get(word, -1) for word in words]
    if (len(values) == 1 and values[0] >= 0) or (len(values) == 2 and values[0] >= 20 and 0 < values[1] < 10):
        return Scalar(number(sum(values)))
    date = [MONTHS.get(word, word) for word in words if word != "of"]
    if len(date) == 2 and sum(word in MONTHS for word in date) == 1 and any(map(str.isdigit, date)):
        return Words(tuple(sorted(date, key=str.isdigit)))
    return Words(tuple(words))
