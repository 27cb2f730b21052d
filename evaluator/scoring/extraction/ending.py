"""Whether an output has ended, or was cut off. Extraction, failures and rewards all ask here."""

import re

from evaluator.scoring.extraction.loops import without_loop
from evaluator.scoring.prose.sentences import sentences
from evaluator.scoring.thinking import before_end_token

_LAST_CHARACTERS = 400
_NEXT_CHARACTERS = 200
_CLOSED = re.compile(r"(?:[.!。}$)\]>*%\d#]|\\\)|\\\])\s*+\Z")
_LEFT_OPEN = re.compile(
    r"(?:\b(?:to|the|(?-i:a)|an|of|and|or|but|is|are|we|me|that|by|with|for|in|let|so|then"
    r"|as|at|from|if|he|she|they|can|will|be|which|than|per|plus|minus|need|needs|must)|[,:=+(\\{×÷/-]| [*])\Z",
    re.IGNORECASE,
)
_RESULT = re.compile(r"= ?-?(?:[\d.]++|\\[dt]?frac\{\d++\}\{\d++\})\s*+\Z")
_GIVES_RESULT = re.compile(r"(?:=|####|answer(?::| is))\W*\w", re.IGNORECASE)
_DELIBERATES = re.compile(
    r"\b(?:wait|hmm+|okay|alright|maybe|perhaps|alternatively|let me|hold on|i (?:need|think|guess|doubt|should))\b",
    re.IGNORECASE,
)
_WONDERS = re.compile(r"\b(?:maybe|perhaps)\b[^.?!\n]*+\Z", re.IGNORECASE)
_NEXT_STEP = re.compile(
    r"[^.\n]{0,40}+[.,\s*#$\\\])]*+(?:then|now|next|step \d|we (?:then|now|also|still))\b", re.IGNORECASE
)
_RECONSIDERS = re.compile(
    r"\b(?:but|however|actually|instead|mistake|wrong|incorrect|re(?:check|consider|do|calculate|compute))\b|\d ?=",
    re.IGNORECASE,
)


def said_to_be_cut_off(output: str, finish_reason: str | None) -> bool | None:
    """Returns what the finish reason or an end token says, or None if neither does.

    OpenAI's `stop` does not say: it stands both for the model's own end and for a stop string.
    """
    if finish_reason in ("length", "loop"):
        return True
    if finish_reason in (None, "stop") and before_end_token(output) == output:
        return None
    return False


def is_cut_off(output: str, finish_reason: str | None) -> bool:
    said = said_to_be_cut_off(output, finish_reason)
    return breaks_off(output) if said is None else said


def looks_ended(output: str, finish_reason: str | None) -> bool:
    """Takes a quick look at the last character, which is enough for counting the outputs of a file."""
    if finish_reason is None:
        return _CLOSED.search(output[-_NEXT_CHARACTERS:]) is not None
    return not said_to_be_cut_off(output, finish_reason)


def breaks_off(text: str) -> bool:
    """Returns whether a text stops inside code, inside a formula or in the middle of a sentence."""
    line = text[-_LAST_CHARACTERS:].rpartition("\n")[2]
    if line.count("`") == 1 or line.count("{") > line.count("}") or _LEFT_OPEN.search(line.rstrip()[-8:]):
        return True
    if text.count("```") % 2 and not text.rstrip().endswith("```"):
        return True
    if line.rstrip().endswith((".", "!", "。", ">")):
        return False
    said = list(sentences(text, max(0, len(text) - _LAST_CHARACTERS)))
    if not said or said[-1].is_ended:
        return False
    if (formulas := said[-1].delimited) and formulas[-1].span[1] == len(text.rstrip()):
        return not _RESULT.search(line)  # The formula was never closed.
    if len(said) == 1 or _CLOSED.search(line):
        return False
    last = said[-1]
    if _GIVES_RESULT.search(text, last.start):
        return False
    # After sentences that have their full stops, a finished one would have its own too.
    lacks_stop = said[-2].plain.rstrip().endswith(".") and line[-1:].isascii() and line[-1:].isalpha()
    return not last.formulas or lacks_stop


def deliberates(text: str) -> bool:
    """Returns whether a text thinks aloud, so that nothing in it need be final."""
    return _DELIBERATES.search(text) is not None


def is_tentative(start: str) -> bool:
    """Returns whether the sentence in which a text ends only wonders."""
    return _WONDERS.search(start[-_NEXT_CHARACTERS:]) is not None


def goes_on_working(rest: str) -> bool:
    """Returns whether what follows an answer doubts it or works on, and is not only a remark, a loop or noise."""
    following = without_loop(rest)[:_NEXT_CHARACTERS]
    return deliberates(following) or _RECONSIDERS.search(following) is not None


def breaks_off_at_work(text: str, rest: str) -> bool:
    """Returns whether a text breaks off while the `rest` that follows its answer still works on the problem."""
    rest = without_loop(rest)
    return breaks_off(text) and (
        goes_on_working(rest) or deliberates(rest) or _NEXT_STEP.match(rest) is not None
    )
