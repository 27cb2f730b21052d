"""The fallback `stated_answer`: what a reply without a box gives as its answer. It never sees the reference."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

from evaluator.scoring.prose.sentences import FORMULA, Formula, Sentence, sentences
from evaluator.scoring.prose.values import Stated, plain_numbers, squeezed, value_in
from evaluator.verifier.values.answers import read
from evaluator.verifier.values.types import Words

COMMA_PAIR = re.compile(r"-?\d++,\d++")  # a decimal or a list: only the reference's type tells which

_MOST_TRIED = 16
_LONGEST_STATEMENT = 2000
_LONGEST_ENDING = 8000
_CLOSING_REMARKS = 2  # So many sentences without a value may follow the one that has it.

_TAGS = re.compile(r'<answer>|【答案】|answer": ?"?', re.IGNORECASE)
_TAG_END = re.compile(r"</?answer>|<eoa>", re.IGNORECASE)
_JSON_END = re.compile(r'(?<!\\)"\s*+[,}]|\}\s*+\Z|,\s*+"')
_HASHES = re.compile(r"(?<!#)####(?!#)(?!\W{0,6}(?:(?i:step|case|part)\b|\d{1,2}[.)] +\**[A-Za-z]))")
_PHRASE = re.compile(
    r"answer(?:(?: (?:to|for) (?:the|this|our) (?:\w+ )?(?:problem|question))?\** "
    r"(?:is|(?:would|will|should|must) be)\b|s are\b"
    r"|s?[*_ ]{0,4}+[:：]|(?:(?<=final answer)|(?<=\*\*answer)|(?<=# answer))[*_ ]{0,4}+(?=\r?\n))"
    r"|(?:correct|right|best) (?:option|choice) is\b|答案[是为:：]|故选|答えは|(?:정)?답은|ответ:|antwort"
    r"(?::| ist| lautet)"
    r"|(?:respuesta|resposta|réponse)(?: ?:| es\b| é\b| est\b)",
    re.IGNORECASE,
)
_SUPPOSED = re.compile(
    r"\b(?:if|whether|suppose|assume|sure|check|verify) (?:that )?(?:\w+ ){0,2}\Z", re.IGNORECASE
)
_LEAD = re.compile(
    r"(?:[\s:：*_#]++|</?[A-Za-z]{1,8}>|(?:the )?(?:final |correct )?answer(?: is\b|\**:)|"
    r"(?:approximately|exactly|equal to|option|choice) )*+",
    re.IGNORECASE,
)
_MARKS = r"(?:[*$ ]|\\[()]|\\(?:text|textbf|mathrm|mathbf)\{|\})*+"
_ONE_LETTER = (
    rf"{_MARKS}(?:\([A-J]\)|[A-J](?![\w'’])(?:[).:]|(?! (?!because|since|as|or|and|is correct)[a-z])))"
    rf"(?! ?[-+=^_/(]\S){_MARKS}"
)
_LETTERS = re.compile(rf"{_ONE_LETTER}(?:(?:,|,? ?(?:and|or)|/) ?{_ONE_LETTER})*+(?!=)")
_CHOSEN = re.compile(r"\b(?:[Oo]ption|[Cc]hoice|is)(?::|\s)++(?=[*$]*+\(?[A-J]\b)")
_PROSE = re.compile(r"(?<![\\A-Za-z{])[A-Za-z]{2,} [A-Za-z]{2,}\b|[一-鿿ぁ-ん]|\$.*\$|\\[()]")
_NO_ANSWER = re.compile(
    r"\b(?:(?:in)?correct|right|wrong|follow(?:s|ing)|below|above|here|answer|solution:|valid|given|same|not"
    r"|unclear|indeed"
    r"|consistent|reasonable|confirmed|verified|explanation|calculation|step|the|let|we|to)\b",
    re.IGNORECASE,
)
_ADJECTIVE = re.compile("[a-z ]{3,}")
_CONCLUDES = re.compile(
    r"\W*+(?:so|thus|therefore|hence|finally|consequently|in conclusion)\b|所以|因此|故", re.IGNORECASE
)
_STARTS_CHECK = re.compile(
    r"\W*+(?:now,? )?(?:let(?:'s| us| me)|we (?:can|will)|to|i will|i'll) (?:\w+ ){0,4}?"
    r"(?:verify|confirm|(?:double.)?check|ensure)"
    r"|.{0,80}\b(?:python|sympy)\b|\W*+let(?:'s)?\s*+\Z|.{0,40}\bfinal answer\b",
    re.IGNORECASE,
)
_STEM = re.compile(r"\b([a-z]{4,5})[a-z]*+")
_CONNECTIVES = {"there", "thus", "hence", "final", "that", "this", "have", "value"}
_RESULT = re.compile(r"= ?-?(?:[\d.]++|\\[dt]?frac\{\d++\}\{\d++\})\s*+\Z")
_FINISHED = re.compile(r"(?:[.!。}$)\]>*%\d]|\\\)|\\\])\s*+\Z")
_BROKEN_OFF = re.compile(
    r"\b(?:to|the|an?|of|and|or|but|is|are|we|me|that|by|with|for|in|let|so|then)\s*+\Z|[,:=+(\\{-]\s*+\Z",
    re.IGNORECASE,
)


def stated_answer(
    reply: str, problem: str, is_cut_off: bool | None, *, prefers_first: bool = False
) -> Stated | None:
    """Takes an announced answer, or else what a finished reply ends on, or what an unfinished one had concluded.

    `is_cut_off` is None where the finish reason is unknown.
    """
    announced = announced_answer(reply, problem, is_cut_off=bool(is_cut_off), prefers_first=prefers_first)
    if announced and (prefers_first or not problem or "####" in reply):
        return announced
    start = max(0, len(reply) - _LONGEST_ENDING)
    start = max(reply.find("\n", start) + 1 if start else 0, start)
    said = list(sentences(reply, start))
    if announced:  # The reply may go on to another conclusion.
        later = [each for each in said if each.start > announced.span[1] and _CONCLUDES.match(each.words)]
        return _conclusion(reply, later, problem) or announced
    if is_cut_off or (is_cut_off is None and _breaks_off(reply, said)):
        return _conclusion(reply, said, problem)
    for sentence in reversed(said[-1 - _CLOSING_REMARKS :]):
        if found := _chosen_letter(reply, sentence) or value_in(reply, sentence, problem):
            return found
    return _conclusion(reply, said, problem) or (
        _statement(reply, 0, len(reply), problem) if len(said) == 1 else None
    )


def announced_answer(
    reply: str, problem: str = "", *, is_cut_off: bool = False, prefers_first: bool = False
) -> Stated | None:
    """Finds an answer in `<answer>` tags or JSON, after the first `####`, or after "answer:" or "answer is"."""
    for marker, is_first in ((_TAGS, prefers_first), (_HASHES, True), (_PHRASE, prefers_first)):
        for found in _in_order(marker.finditer(reply), is_first):
            if marker is _PHRASE and _SUPPOSED.search(reply, max(0, found.start() - 40), found.start()):
                continue
            end = min(len(reply), found.end() + _LONGEST_STATEMENT)
            closing = (_JSON_END if '"' in found[0] else _TAG_END).search(reply, found.end(), end)
            stated = _statement(
                reply, found.end(), closing.start() if closing else end, problem, is_tagged=marker is _TAGS
            )
            if stated and found[0].endswith(("must be", "should be")) and _ADJECTIVE.fullmatch(stated.answer):
                continue  # It is a demand, as in "the answer must be positive".
            # The token limit may have cut the value itself short.
            is_open = stated and stated.answer.count("{") > stated.answer.count("}")
            if stated and not ((is_cut_off or is_open) and stated.span[1] == len(reply)):
                return stated
    return None


def looks_finished(output: str) -> bool:
    return _FINISHED.search(output[-200:]) is not None


def _in_order(matches: Iterator[re.Match[str]], prefers_first: bool) -> list[re.Match[str]]:
    return list(islice(matches, _MOST_TRIED) if prefers_first else reversed(deque(matches, _MOST_TRIED)))


def _statement(text: str, start: int, end: int, problem: str, *, is_tagged: bool = False) -> Stated | None:
    """Reads the sentence at `start`. Between tags, the last sentence that has a value counts."""
    start = lead.end() if (lead := _LEAD.match(text, start, end)) else start
    if letters := _letters(text, start, end):
        return letters
    said = list(islice(sentences(text, start, end), None if is_tagged else 1))
    if is_tagged and len(said) > 1:
        return next(filter(None, (value_in(text, each, problem) for each in reversed(said))), None)
    if not said or said[0].words.rstrip().endswith(("?", ":")):
        return None
    sentence = said[0]
    stop = sentence.start + len(sentence.words.rstrip("*_#.!。 \t\r\n"))
    whole = text[sentence.start : stop]
    value = read(whole).value
    is_one_formula = not sentence.between(sentence.start, stop).strip(FORMULA)
    if COMMA_PAIR.fullmatch(whole):
        return Stated(whole, (sentence.start, stop))
    is_maths = not isinstance(value, Words) if value else whole.startswith("\\") and whole[1:2].isalpha()
    if is_maths and not (is_one_formula or "=" in whole or _PROSE.search(whole)):
        return Stated(plain_numbers(whole), (sentence.start, stop))
    if found := value_in(text, sentence, problem, is_answer=True):
        # Further on in a long sentence, a number is only the start of the working.
        is_near = len(sentence.between(sentence.start, found.span[0]).split()) <= 6
        return (
            found
            if is_tagged or ((is_near or found.is_asserted) and not _is_working(text, sentence, end))
            else None
        )
    is_phrase = value and len(whole.split()) <= 4 and not _NO_ANSWER.search(whole)
    return (
        Stated(whole, (sentence.start, stop)) if is_phrase and not _is_working(text, sentence, end) else None
    )


def _is_working(text: str, sentence: Sentence, end: int) -> bool:
    """Returns whether an "Answer:" only heads a solution, whose first sentence this is."""
    rest = text[sentence.start + len(sentence.words) : end]
    return (
        sentence.words[0].isalpha() and not sentence.words[0].islower() and any(map(str.isdigit, rest[:400]))
    )


def _letters(text: str, start: int, end: int) -> Stated | None:
    if (found := _LETTERS.match(text, start, end)) is None:
        return None
    return Stated(
        ", ".join(dict.fromkeys(re.findall(r"(?<![A-Za-z])[A-J](?![A-Za-z])", found[0]))), found.span()
    )


def _chosen_letter(text: str, sentence: Sentence) -> Stated | None:
    found = _CHOSEN.search(sentence.words)
    return (
        _letters(text, sentence.start + found.end(), sentence.start + len(sentence.words)) if found else None
    )


def _breaks_off(reply: str, said: list[Sentence]) -> bool:
    """Returns whether the text stops inside code, inside a formula or in the middle of a sentence."""
    line = reply[-400:].rpartition("\n")[2]
    if (
        line.count("`") % 2
        or reply.count("```") % 2
        or line.count("{") > line.count("}")
        or _BROKEN_OFF.search(line)
    ):
        return True
    if not said or said[-1].is_ended:
        return False
    if (
        (formulas := said[-1].formulas)
        and not formulas[-1].is_bare
        and formulas[-1].span[1] == len(reply.rstrip())
    ):
        return not _RESULT.search(line)  # The formula was never closed.
    return len(said) > 1 and not (formulas or looks_finished(reply))


def _conclusion(reply: str, said: list[Sentence], problem: str) -> Stated | None:
    """Returns the last value that the reply asserts for what was asked, or just before it turns to checking."""
    question = list(sentences(problem[-_LONGEST_ENDING:]))[-2:]
    asked_words = {word for each in question for word in _STEM.findall(each.words.lower())}
    asked_names = {squeezed(problem[-_LONGEST_ENDING:][slice(*f.span)]) for f in _last_formulas(question)}
    for index in reversed(range(len(said))):
        sentence = said[index]
        if (
            not (sentence.is_ended and sentence.formulas)
            or (found := value_in(reply, sentence, problem)) is None
        ):
            continue
        if any(_STARTS_CHECK.match(each.words) for each in said[index + 1 : index + 2]):
            return found
        words = set(_STEM.findall(sentence.between(sentence.start, found.span[0]).lower())) - _CONNECTIVES
        names = {
            found.name,
            *(squeezed(reply[slice(*f.span)]) for f in sentence.formulas if f.end < found.span[0]),
        }
        is_asked = 3 * len(words & asked_words) >= 2 * len(words) > 2 or bool(names & asked_names)
        if found.is_asserted and (is_asked if problem else words and _CONCLUDES.match(sentence.words)):
            return found
    return None


def _last_formulas(question: list[Sentence]) -> list[Formula]:
    """Returns the formula that a question ends on, as the `a + b` of "Find a + b"."""
    return [last for sentence in question[-1:] for last in sentence.formulas[-1:]]
