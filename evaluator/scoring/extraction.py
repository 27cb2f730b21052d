"""Which part of a reply is its answer, by `scoring.box` and `scoring.fallback`."""

import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from evaluator.scoring.boxes import Box, find_boxes
from evaluator.scoring.categories import ExtractionMethod
from evaluator.scoring.last_number import last_number_match, signed
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.stated_answer import stated_span
from evaluator.verifier import verify

_LARGEST_GROUP = 32
_LONGEST_GAP = 120
_DELIMITERS = re.compile(r"\\[\[\]()]|[$*]|\\q?quad|\\text\{|\\[,; ]|[{}]")
_SENTENCE_END = re.compile(r"[.!?。](?:\s|\Z)|\n")
# Between the lines of a list stand at most a unit, a bullet and a label.
_NEXT_LINE = re.compile(
    r"[^\n]{0,20}\n\s*+(?:(?:and|or)\s++)?(?:(?:[-•]|\(?[0-9a-z][.)])[^\n.]{0,60}|[^\n.]{1,16}[=:]\s*+)?"
)
# A sentence runs on past a displayed box if its next line starts with "and".
_RUNS_ON = re.compile(r"[\s,]*+and (?!so|thus|hence|then|therefore|finally)[^\n.]{1,60}+\s*+")
_AND = re.compile(r"\s*+(?:,|,?\s*+and)\s*+(?:\w{1,3}\s*+=\s*+)?")


class Extraction(NamedTuple):
    """`span` is where the answer stands, and `box` is the last box that it was taken from."""

    answer: str | None
    method: ExtractionMethod
    span: tuple[int, int]
    box: Box | None
    last_box: Box | None


def extract(reply: str, rules: ScoringRules) -> Extraction:
    last_box = None
    usable: deque[Box] = deque(maxlen=_LARGEST_GROUP)
    for last_box in find_boxes(reply):
        if last_box.is_usable(reply):
            while usable and usable[-1].start > last_box.start:  # It holds the earlier box.
                usable.pop()
            if rules.box != "first" or not usable:
                usable.append(last_box)
    if usable:
        boxes = _final_group(reply, list(usable)) if rules.box == "final_group" else [usable[-1]]
        answer = ", ".join(box.content(reply) for box in boxes)
        return Extraction(
            answer, "last_boxed", (boxes[0].content_start, boxes[-1].content_end), boxes[-1], last_box
        )
    if rules.fallback == "stated_answer" and (span := stated_span(reply, prefers_first=rules.box == "first")):
        return Extraction(reply[slice(*span)], "stated_answer", span, None, last_box)
    if rules.fallback != "none" and (found := last_number_match(reply)):
        return Extraction(signed(found), "last_number", found.span(), None, last_box)
    return Extraction(None, "none", (0, 0), None, last_box)


def _final_group(reply: str, boxes: Sequence[Box]) -> list[Box]:
    """Returns the boxes of the closing sentence or list. One that is only said again counts once."""
    group, start = [boxes[-1]], boxes[-1].start
    for box in reversed(boxes[:-1]):
        if start - box.end > _LONGEST_GAP:
            break
        gap, start = _DELIMITERS.sub("", reply[box.end : start]), box.start
        if _SENTENCE_END.search(gap) and not (_NEXT_LINE.fullmatch(gap) or _RUNS_ON.fullmatch(gap)):
            break
        if _AND.fullmatch(gap) or not any(
            verify(box.content(reply), later.content(reply)) for later in group
        ):
            group.insert(0, box)
    return group
