"""Multiple choice: an option's letter and its value are the same answer."""

import re
from functools import lru_cache
from itertools import pairwise

from evaluator.verifier import verify
from evaluator.verifier.lenient.tolerance import Tolerance

_LABEL = re.compile(
    r"(?:\\(?:text|textbf|mathrm|mathbf) ?\{ ?)?(?:\(([A-J])\)|(?<![\w(])([A-J])(?:\)|[.:．] ))(?: ?\})?"
)
_LETTER = re.compile(r"\$?(?:\\(?:text|textbf|mathrm|mathbf)\{)?\(?([A-J])[.)]?\}?\$?")
_SPACING = re.compile(r"\\q?quad|\\[ ,;\\]|(?<!\\)\$|~|\\[()]")


def is_letter(text: str) -> bool:
    return _LETTER.fullmatch(text.strip()) is not None


def is_same_option(reference: str, answer: str, problem: str, tolerance: Tolerance) -> bool:
    """Returns whether one of the two is a letter, and the other the value of that option and of no other."""
    letters = [
        found[1] if (found := _LETTER.fullmatch(text.strip())) else None for text in (reference, answer)
    ]
    if letters.count(None) != 1:
        return False
    value = answer if letters[0] else reference
    matching = [letter for letter, text in options_of(problem).items() if verify(text, value, tolerance)]
    return matching == [letters[0] or letters[1]]


@lru_cache(maxsize=256)
def options_of(problem: str) -> dict[str, str]:
    """Returns the last list in the text whose labels run from A."""
    labels: list[re.Match[str]] = []
    for found in _LABEL.finditer(problem):
        place = ord(found[1] or found[2]) - ord("A")
        if place in (0, len(labels)):
            labels = [*labels[:place], found]
    if len(labels) < 2:
        return {}
    texts = [problem[first.end() : second.start()] for first, second in pairwise(labels)]
    texts.append(problem[labels[-1].end() :].strip().partition("\n")[0])
    return {chr(ord("A") + place): _SPACING.sub(" ", text).strip(" ,;\n") for place, text in enumerate(texts)}
