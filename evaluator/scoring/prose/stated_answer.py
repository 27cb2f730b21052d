"""The fallback `stated_answer`: what a reply without a box gives as its answer. It never sees the reference."""

import re
from collections.abc import Sequence
from functools import lru_cache

from evaluator.scoring.prose.announced import announced_answer, statement
from evaluator.scoring.prose.sentences import Sentence, sentences
from evaluator.scoring.prose.values import Stated, squeezed, value_in

_LONGEST_ENDING = 4000
_SHORTEST_SENTENCE = 12
_CLOSING_SENTENCES = 3  # Remarks without a value may follow the sentence that has it.

_CONCLUDES = re.compile(
    r"\W*+(?:so|thus|therefore|hence|finally|consequently|in conclusion)\b|所以|因此|故", re.IGNORECASE
)
_STARTS_CHECK = re.compile(
    r"\W*+(?:now,? )?(?:let(?:'s| us| me)|we (?:can|will)|to|i will|i'll) (?:\w+ ){0,4}?"
    r"(?:verify|confirm|(?:double.)?check|ensure)|\W*+let(?:'s)?\s*+\Z"
)
_STEM = re.compile(r"\b([a-z]{4,5})[a-z]*+")
_CONNECTIVES = {"there", "thus", "hence", "final", "that", "this", "have", "value"}
_PRINTED = re.compile(r"```output\s++(-?\d++(?:[./]\d++)?)\s*+```")
_SHORT_NAME = re.compile(r"\S+|(?:[A-Z]\w* ?){2,3}|[Nn]o (?:real )?solutions?")


def stated_answer(
    reply: str, problem: str, is_cut_off: bool, *, prefers_first: bool = False
) -> Stated | None:
    """Takes an announced answer, or else what a finished reply ends on, or what an unfinished one had concluded."""
    announced = announced_answer(reply, problem, is_cut_off=is_cut_off, prefers_first=prefers_first)
    if announced and (prefers_first or not problem or "####" in reply):
        return announced
    start = max(0, len(reply) - _LONGEST_ENDING)
    start = max(reply.find("\n", start) + 1 if start else 0, start)
    if announced:  # The reply may go on to another conclusion.
        said = list(sentences(reply, start)) if announced.span[1] < len(reply) - _SHORTEST_SENTENCE else []
        later = [each for each in said if each.start > announced.span[1] and _CONCLUDES.match(each.plain)]
        return (_conclusion(reply, later, problem) or announced)._replace(is_declared=True)
    said = [each for each in sentences(reply, start) if not _is_quoted(reply[each.start : each.end], problem)]
    if is_cut_off:
        return _conclusion(reply, said, problem) or _printed(reply)
    closing = (value_in(reply, each, problem) for each in reversed(said[-_CLOSING_SENTENCES:]))
    if last := next(filter(None, closing), None):
        return last if last.is_new or last.is_asserted else _conclusion(reply, said, problem) or last
    if len(said) == 1 and (name := statement(reply, 0, len(reply), problem)):
        return (
            name
            if _SHORT_NAME.fullmatch(name.answer) or not re.sub("[ '’]", "", name.answer).isalpha()
            else None
        )
    return _conclusion(reply, said, problem)


def _is_quoted(sentence: str, problem: str) -> bool:
    """Returns whether a sentence only repeats one of the problem's."""
    return (text := sentence.strip()) in problem and text.count(" ") > 2 and text[0].isupper()


def _conclusion(reply: str, said: Sequence[Sentence], problem: str) -> Stated | None:
    """Returns the last value that the reply concludes for what was asked, or just before it checks or sums up."""
    asked_words, asked_name = _question(problem)
    is_summed_up = False  # by the next sentence
    for sentence in reversed(said):
        lower = sentence.plain.lower()
        concludes = _CONCLUDES.match(lower)
        stems = set(_STEM.findall(lower)) & asked_words
        is_checked = is_summed_up
        is_summed_up = _is_check(lower) or bool(concludes and not sentence.is_ended)
        is_named = asked_name and asked_name in squeezed(reply[sentence.start : sentence.end])
        if not (sentence.is_ended and (is_checked or concludes or stems or is_named)):
            continue
        if (found := value_in(reply, sentence, problem)) is None:
            continue
        if found.answer == "0" and found.name != asked_name and re.search("[a-z].*[-+]", found.name):
            continue  # It is an equation to be solved.
        if is_checked:
            return found
        words = set(_STEM.findall(sentence.between(sentence.start, found.span[0]).lower())) - _CONNECTIVES
        names = {
            found.name,
            *(squeezed(reply[slice(*f.span)]) for f in sentence.formulas if f.end < found.span[0]),
        }
        words |= (
            set(_STEM.findall(sentence.between(found.span[1]).lower())) & asked_words if concludes else set()
        )
        is_asked = 3 * len(words & asked_words) >= 2 * len(words) > (0 if concludes else 2)
        is_asked |= bool(asked_name) and asked_name in names
        if found.is_asserted and (is_asked if problem else words and concludes):
            return found
    return None


def _printed(reply: str) -> Stated | None:
    """Returns the one number that the reply's code last printed."""
    found = _PRINTED.match(reply, max(0, reply.rfind("```output")))
    return Stated(found[1], found.span(1)) if found else None


def _is_check(lower: str) -> bool:
    return bool(_STARTS_CHECK.match(lower)) or any(
        each in lower[:90] for each in ("python", "sympy", "final answer")
    )


@lru_cache(maxsize=1024)
def _question(problem: str) -> tuple[set[str], str]:
    """Returns the words of a problem's question, and the formula that it ends on, as the `a + b` of "Find a + b"."""
    question = list(sentences(problem, max(0, len(problem) - _LONGEST_ENDING)))[-2:]
    names = [squeezed(problem[slice(*last.span)]) for each in question[-1:] for last in each.formulas[-1:]]
    return set(_STEM.findall(" ".join(["answer", *(each.plain.lower() for each in question)]))), "".join(
        names
    )
