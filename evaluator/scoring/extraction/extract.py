"""Which part of a reply is its answer, by `scoring.box` and `scoring.fallback`."""

from collections import deque
from typing import NamedTuple

from evaluator.scoring.categories import ExtractionMethod
from evaluator.scoring.extraction.box_groups import final_group, signed_content
from evaluator.scoring.extraction.boxes import Box, find_boxes
from evaluator.scoring.extraction.last_number import last_number_match, signed
from evaluator.scoring.extraction.run_on import reply_span
from evaluator.scoring.prose.stated_answer import stated_answer
from evaluator.scoring.rules import ScoringRules

_LARGEST_GROUP = 32


class Extraction(NamedTuple):
    """`span` is where the answer stands, and `box` is the last box that it was taken from."""

    answer: str | None
    method: ExtractionMethod
    span: tuple[int, int]
    box: Box | None
    last_box: Box | None


def extract(reply: str, rules: ScoringRules, problem: str = "", is_cut_off: bool | None = None) -> Extraction:
    """The rules `last`, `first` and `last_number` are literal. The others read only the reply to this problem."""
    is_literal = rules.box != "final_group"
    start, end = (
        (0, len(reply)) if is_literal and rules.fallback != "stated_answer" else reply_span(reply, problem)
    )
    last_box = None
    usable: deque[Box] = deque(maxlen=_LARGEST_GROUP)
    for box in find_boxes(reply if is_literal else reply[:end]):
        if is_literal or box.start >= start:
            last_box = box
            if box.is_usable(reply):
                while usable and usable[-1].start > box.start:  # It holds the earlier box.
                    usable.pop()
                if rules.box != "first" or not usable:
                    usable.append(box)
    if boxes := list(usable)[-1:] if is_literal else final_group(reply, usable, problem):
        answer = ", ".join(box.content(reply) if is_literal else signed_content(reply, box) for box in boxes)
        return Extraction(
            answer, "last_boxed", (boxes[0].content_start, boxes[-1].content_end), boxes[-1], last_box
        )
    if rules.fallback == "stated_answer":
        is_cut_off = is_cut_off if end == len(reply) else False
        if stated := stated_answer(reply[start:end], problem, is_cut_off, prefers_first=rules.box == "first"):
            return Extraction(
                stated.answer,
                "stated_answer",
                (start + stated.span[0], start + stated.span[1]),
                None,
                last_box,
            )
    elif rules.fallback == "last_number" and (found := last_number_match(reply)):
        return Extraction(signed(found), "last_number", found.span(), None, last_box)
    return Extraction(None, "none", (0, 0), None, last_box)
