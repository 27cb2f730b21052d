"""An answer that a reply announces: in tags or JSON, after `####`, or after words such as "the answer is"."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

from evaluator.scoring.prose.sentences import FORMULA, sentences
from evaluator.scoring.prose.values import Stated, plain_numbers, value_in
from evaluator.verifier.values.answers import read
from evaluator.verifier.values.types import Words

COMMA_PAIR = re.compile(r"-?\d++,\d++")  # a decimal or a list: only the reference's type tells which

_MOST_TRIED = 16
_LONGEST_STATEMENT = 2000
# The markers are sought in lower case, and each branch starts with a plain character, which is much faster.
_TAGS = re.compile(r'<answer>|【答案】|answer": ?"?')
_HASHES = re.compile(
    r"####(?<!#####)(?:[\s$*]*+####)*+(?!#|\W{0,6}(?:(?:step|case|part)\b|\d{1,2}[.)] +\**[a-z]))"
)
_LABEL = re.compile(r"(?:^|(?<=[.!>] )|(?<=>))[*# ]{0,6}+(?:final )?answer[* ]{0,4}+:", re.MULTILINE)
_PHRASE = re.compile(
    r"answer(?:(?: (?:to|for) (?:the|this|our) (?:\w+ )?(?:problem|question))?\** (?:is|(?:would|will) be)\b|s are\b"
    r"|s?[*_ ]{0,4}+[:：]|(?:(?<=final answer)|(?<=\*\*answer)|(?<=# answer))[*_ ]{0,4}+(?=\r?\n))"
    r"|correct (?:option|choice) is\b|答案[是为:：]|故选|答えは|답은|ответ:|antwort(?::| ist| lautet)"
    r"|r(?:espuesta|esposta|éponse)(?: ?:| es\b| é\b| est\b)"
)
_CLOSING = re.compile(r'</?answer>|<eoa>|"(?<!\\")(?:\s*+[,}])|\}\s*+\Z|,\s*+"')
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
_PROSE = re.compile(r"(?<![\\A-Za-z{])[A-Za-z]{2,} [A-Za-z]{2,}\b|[一-鿿ぁ-ん]|\$.*\$|\\[()]|\$\Z")
_NO_NAME = re.compile(
    r"\b(?:(?:in)?correct|right|wrong|follow(?:s|ing)|below|above|here|answer|solution:|valid|given|same|not|unclear"
    r"|indeed|consistent|reasonable|confirmed|verified|explanation|calculation|step|the|let|we|to|i|idea|sorry)\b",
    re.IGNORECASE,
)


def announced_answer(
    reply: str, problem: str = "", *, is_cut_off: bool = False, prefers_first: bool = False
) -> Stated | None:
    """Returns the answer that a reply announces.

    Tags count before `####`, and that before words. Of several `####`, the first counts, as in GSM8K.
    """
    for marker, is_first in ((_TAGS, prefers_first), (_HASHES, True), (_PHRASE, prefers_first)):
        for stated in _after(marker, reply, problem, is_first):
            # The token limit may have cut the value itself short.
            if stated.span[1] < len(reply) or not (
                is_cut_off or stated.answer.count("{") > stated.answer.count("}")
            ):
                return stated._replace(is_declared=True)
    return None


def marked_answers(reply: str) -> list[Stated]:
    """Returns the answers in `<answer>` tags, after `####` and after `Answer:`, which some prompts ask for."""
    return [
        stated for marker in (_TAGS, _HASHES, _LABEL) for stated in _after(marker, reply, "", is_first=True)
    ]


def _after(marker: re.Pattern[str], reply: str, problem: str, is_first: bool) -> Iterator[Stated]:
    lower = reply.replace("İ", "i").lower()  # That letter alone would become two.
    places = marker.finditer(lower)
    for found in islice(places, _MOST_TRIED) if is_first else reversed(deque(places, _MOST_TRIED)):
        end = min(len(reply), found.end() + _LONGEST_STATEMENT)
        ends = (
            each
            for each in _CLOSING.finditer(lower, found.end(), end)
            if '"' in found[0] or each[0][0] == "<"
        )
        end = next((each.start() for each in ends), end)
        if stated := statement(reply, found.end(), end, problem, is_tagged=marker is _TAGS):
            yield stated


def statement(text: str, start: int, end: int, problem: str, *, is_tagged: bool = False) -> Stated | None:
    """Reads the sentence at `start` as an answer. Between tags, the last sentence that has a value counts."""
    start = lead.end() if (lead := _LEAD.match(text, start, end)) else start
    if letters := _LETTERS.match(text, start, end):
        chosen = dict.fromkeys(re.findall(r"(?<![A-Za-z])[A-J](?![A-Za-z])", letters[0]))
        return Stated(", ".join(chosen), letters.span())
    said = list(islice(sentences(text, start, end), None if is_tagged else 1))
    if len(said) > 1:
        return next(filter(None, (value_in(text, each, problem) for each in reversed(said))), None)
    if not said or said[0].plain.rstrip().endswith(("?", ":")):
        return None
    [sentence] = said
    span = sentence.start, sentence.start + len(sentence.plain.rstrip("*_#.!。 \t\r\n"))
    whole = text[slice(*span)]
    if COMMA_PAIR.fullmatch(whole):
        return Stated(whole, span)
    if not ("=" in whole or _PROSE.search(whole)) and sentence.between(*span).strip(FORMULA):
        value = read(whole).value
        if not isinstance(value, Words) if value else whole.startswith("\\") and whole[1:2].isalpha():
            return Stated(plain_numbers(whole), span)
    # An "Answer:" may only head a solution, whose first sentence this is.
    is_working = whole[:1].isupper() and any(map(str.isdigit, text[sentence.end : end][:400]))
    if found := value_in(text, sentence, problem, is_answer=True):
        is_near = len(sentence.between(sentence.start, found.span[0]).split()) <= 6
        return found if is_tagged or ((is_near or found.is_asserted) and not is_working) else None
    is_name = len(whole.split()) <= 4 and not (is_working or _NO_NAME.search(whole)) and read(whole).value
    return Stated(whole, span) if is_name else None
