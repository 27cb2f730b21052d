"""The rule `final_group`: which of a reply's boxes make up its final answer."""

import re
from collections.abc import Sequence
from itertools import permutations

from evaluator.scoring.extraction.boxes import Box
from evaluator.scoring.extraction.last_number import DASHES
from evaluator.verifier import verify

_LONGEST_GAP = 120
_DELIMITERS = re.compile(r"\\[\[\]()]|[$*]|\\q?quad|\\text\{|\\[,; ]|[{}]")
_SENTENCE_END = re.compile(r"[.!?。](?:\s|\Z|[A-Z])|\n")
# A prompt's stand-in for the answer, which an output may repeat.
_STAND_IN = re.compile(
    r"(?:\\text\{)?[<\[]?(?:(?:your|the|final|numeric(?:al)?|correct)(?:\\?[ _-])?){0,3}"
    r"(?:answer|value|number|result|expression|solution)(?:\\?[ _-]here)?[>\]]?\}?",
    re.IGNORECASE,
)
# Between the lines of a list stand at most a unit, a bullet and a label, or a clause that starts with "and".
_NEXT_LINE = re.compile(
    r"[^\n]{0,20}\n\s*+(?:(?:and|or)\s++)?(?:(?:[-•]|\(?[0-9a-z][.)])[^\n.]{0,60}|[^\n.]{1,16}[=:]\s*+)?"
    r"|[\s,]*+and [^\n.]{1,60}+\s*+"
)
_AND = re.compile(r"\s*+(?:,|,?\s*+and)\s*+(?:\w{1,3}\s*+=\s*+)?")
_HEDGE = re.compile(r"\b(?:or|maybe|perhaps|possibly|alternatively)\b|或", re.IGNORECASE)
# The later box corrects the earlier one, or follows from it.
_SUPERSEDES = re.compile(
    r"\b(?:but|rather|actually|wait|no|so|thus|hence|therefore|gives|giving)\b|\\(?:implies|Rightarrow)"
)
_DENIED = re.compile(r"(?:\bnot|n't|\\neq?|rather than|instead of)[\s$*]*+(?:\\\()?\s*+\Z")
_SUBJECT = re.compile(r"\b[Tt]he ((?:[a-z-]++ ){1,5}?)(?:[^\n.,]{0,40}? )?(?:is|are)\b[^A-Za-z]*+\Z")
_OF_A_PAIR = re.compile(r"\b(?:other|first|second|max\w*|min\w*|\w+est|larger|smaller|upper|lower)\b")
_VALUE = r"(-?\d++(?:[.,/]\d++)*+|-?\\[dt]?frac\{\d++\}\{\d++\})"
_OR = (
    r"(?:[\s$,(]|\\[()\[\]])*+(?:\\text\{ ?)?or(?: maybe| perhaps| possibly)?(?: ?\})?(?:[\s$]|\\[()\[\]])*+"
    r"(?:[a-z] ?= ?)?"
)
_OR_AFTER = re.compile(rf"{_OR}{_VALUE}(?=(?:[ $)]|\\[)\]])*+(?:[.,]?\s*+\Z|\.\s|\n|,? or ))")
_OR_BEFORE = re.compile(rf"(?:\A|\n|[a-z]{{2}}:? )(?:\$|\\\()?{_VALUE}{_OR}\Z")
_MINUS = re.compile(rf"(?:[$=(\[]\s?|[a-z]{{2}}:? |\A|\n)[{DASHES}]\Z|(?:[$=]|\\[(\[])\s?[{DASHES}] \Z")


def final_group(reply: str, boxes: Sequence[Box], problem: str) -> list[Box]:
    """Returns the boxes that the closing sentence or list gives together. One that is only said again counts once."""
    boxes = [box for box in boxes if _is_asserted(reply, box)]
    if not boxes:
        return []
    group = [boxes[-1]]
    start = boxes[-1].start
    for box in reversed(boxes[:-1]):
        if start - box.end > _LONGEST_GAP:
            break
        gap = _DELIMITERS.sub("", reply[box.end : start])
        start = box.start
        if not _HEDGE.search(gap) and (_SUPERSEDES.search(gap) or _is_unasked_part(reply, box, gap, problem)):
            break
        is_hedge = _HEDGE.search(gap) and len(gap) < 40
        if _SENTENCE_END.search(gap) and not (is_hedge or _NEXT_LINE.fullmatch(gap)):
            break
        content = signed_content(reply, box)
        if _AND.fullmatch(gap) or not any(verify(content, signed_content(reply, later)) for later in group):
            group.insert(0, box)
    return group


def hedges_beside(reply: str, boxes: Sequence[Box]) -> list[str]:
    r"""Returns the other values that "or" sets beside the boxes, as in `\boxed{5} or 3`. A rounding is none."""
    first = boxes[0]
    last = boxes[-1]
    found = _OR_AFTER.match(reply, last.end), _OR_BEFORE.search(reply[max(0, first.start - 40) : first.start])
    return [
        each[1]
        for each, box in zip(found, (last, first), strict=True)
        if each
        and not any(verify(a, b, "rounded") for a, b in permutations((each[1], signed_content(reply, box))))
    ]


def signed_content(reply: str, box: Box) -> str:
    """Returns a box's content, with a minus just before it unless that subtracts or is a bullet."""
    content = box.content(reply)
    if not _MINUS.search(reply[max(0, box.start - 8) : box.start]):
        return content
    return f"-({content})" if re.search(r"[-+]", content) else f"-{content}"


def _is_asserted(reply: str, box: Box) -> bool:
    is_asked = reply[box.end : box.end + 4].lstrip("$\\)").startswith("?")
    is_stand_in = _STAND_IN.fullmatch(box.content(reply)[:60])
    return not (is_asked or is_stand_in or _DENIED.search(reply[max(0, box.start - 24) : box.start]))


def _is_unasked_part(reply: str, box: Box, gap: str, problem: str) -> bool:
    """Returns whether two boxes are said to be different quantities, of which the question asks only for the later."""
    earlier, later = (
        _SUBJECT.search(text)
        for text in (_DELIMITERS.sub("", reply[max(0, box.start - 120) : box.start]), gap)
    )
    if not (earlier and later):
        return False
    own = set(earlier[1].split()) - set(later[1].split())
    question = problem.strip().rpartition("\n\n")[2].lower()
    return (
        bool(own)
        and not _OF_A_PAIR.search(earlier[1] + later[1])
        and not any(word[:5] in question for word in own)
    )
