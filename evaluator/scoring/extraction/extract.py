"""Which part of an output is its answer, by `scoring.box`, `scoring.fallback` and `scoring.thinking`."""

import re
from collections import deque
from typing import NamedTuple

from evaluator.scoring.categories import ExtractionMethod, ThinkingStatus
from evaluator.scoring.extraction.box_groups import final_group, hedges_beside, signed_content
from evaluator.scoring.extraction.boxes import Box, find_boxes
from evaluator.scoring.extraction.ending import (
    breaks_off,
    breaks_off_at_work,
    deliberates,
    goes_on_working,
    is_tentative,
    said_to_be_cut_off,
)
from evaluator.scoring.extraction.last_number import last_number_match, signed
from evaluator.scoring.extraction.loops import without_loop
from evaluator.scoring.extraction.run_on import before_invented_thought, reply_span
from evaluator.scoring.prose.announced import marked_answers
from evaluator.scoring.prose.stated_answer import stated_answer
from evaluator.scoring.rules import ScoringRules

_LARGEST_GROUP = 32
_AFTER_A_FINAL_ANSWER = 60  # characters
# Other spellings of a box. Each is replaced by a text of its own length, so that positions hold.
_OTHER_BOXES = {
    "\\framebox{": "\\boxed   {",
    "<|begin_of_box|>": "\\boxed         {",
    "<|end_of_box|>": "             }",
}
_SAYS_NOTHING = re.compile(
    r"(?:\s|</?\w{1,12}>|(?:(?:your|the|final) )*answer (?:goes )?here\.?)*+", re.IGNORECASE
)


class Extraction(NamedTuple):
    """`span` is where the answer stands in the `text` that was read, and `box` the last box that it was taken from."""

    text: str
    answer: str | None = None
    method: ExtractionMethod = "none"
    span: tuple[int, int] = (0, 0)
    box: Box | None = None
    last_box: Box | None = None
    thinking_status: ThinkingStatus = "none"
    offset: int = 0  # of the text, in the prefill and the output
    is_in_thought: bool = False  # The answer is, though only the reply should count.
    is_declared: bool = False  # by a box, or by words such as "the answer is"
    end: int = 0  # of the reply to this problem, in the text
    runs_on: bool = False  # The output goes on to another question or turn.

    @property
    def rest(self) -> str:
        """What the reply says after its answer."""
        return self.text[self.span[1] : self.end]

    @property
    def is_settled(self) -> bool:
        """Whether the reply to this problem is over, whatever the output does after it."""
        return self.runs_on or (self.is_declared and not goes_on_working(self.rest))


def extract(
    output: str, rules: ScoringRules, problem: str = "", finish_reason: str | None = None
) -> Extraction:
    own = output if rules.is_literal else before_invented_thought(output, problem, rules.thought)
    is_cut = said_to_be_cut_off(output, finish_reason) if own == output else False
    status, thought, reply = rules.thought.split(own)
    if rules.thinking == "include":
        found = _in_text(thought + reply, rules, problem, is_cut)
    else:
        found = _in_text(reply, rules, problem, is_cut)._replace(offset=len(thought))
        if thought and not (found.is_declared or rules.is_reward):
            if status == "unclosed":
                last = _in_open_thought(thought, rules, problem, is_cut)
            else:
                last = _in_closed_thought(thought, found, rules, problem, is_cut)
            if last and last.answer is not None:
                found = last._replace(is_in_thought=True)
    found = found._replace(thinking_status=status, runs_on=found.runs_on or own != output)
    if (
        rules.is_reward
        and found.answer is not None
        and not found.runs_on
        and breaks_off_at_work(found.text, found.rest)
    ):
        return found._replace(answer=None, method="none", box=None, is_declared=False)
    return found


def _in_open_thought(
    thought: str, rules: ScoringRules, problem: str, is_cut: bool | None
) -> Extraction | None:
    """Returns the answer on which an output ended without closing its thought."""
    if is_cut is False:
        return _in_text(thought, rules, problem, is_cut_off=False)
    if (end := thought.rfind("</answer>")) >= 0:
        last = _in_text(thought[:end], rules, problem, is_cut_off=False)
        # A thought may only mention the tags, as the prompt did.
        if thought[end:].strip() == "</answer>" or last.span[0] >= thought.find("<answer>"):
            return last
    if is_cut or rules.is_literal:
        return None
    last = _in_text(thought, rules, problem, is_cut_off=None)
    if deliberates(thought[: last.span[1]]):
        is_final = last.is_declared and not is_tentative(thought[: last.span[0]])
        return last if is_final and _closes_on_answer(last) else None
    if last.is_declared:
        return (
            None if goes_on_working(last.rest) and (deliberates(last.rest) or breaks_off(thought)) else last
        )
    return (
        last
        if last.runs_on or not (breaks_off(thought) or deliberates(last.rest) or "?" in last.rest)
        else None
    )


def _in_closed_thought(
    thought: str, reply: Extraction, rules: ScoringRules, problem: str, is_cut: bool | None
) -> Extraction | None:
    """Returns the answer that a thought closed on, if the reply says nothing or was cut off while still working."""
    says_nothing = _SAYS_NOTHING.fullmatch(reply.text) and not rules.is_literal
    is_cut = breaks_off(reply.text) if is_cut is None else is_cut
    if not (says_nothing or is_cut) or reply.runs_on or (rules.is_literal and reply.answer is not None):
        return None
    last = _in_text(
        thought, rules if says_nothing else rules.changed(fallback="none"), problem, is_cut_off=False
    )
    return last if last.is_declared and _closes_on_answer(last) else None


def _closes_on_answer(found: Extraction) -> bool:
    rest = found.rest
    has_more = any(map(str.isdigit, rest)) or "?" in rest or goes_on_working(rest)
    return len(rest) <= _AFTER_A_FINAL_ANSWER and not has_more


def _in_text(text: str, rules: ScoringRules, problem: str, is_cut_off: bool | None) -> Extraction:
    """Extracts the answer from a thought or a reply.

    The rules `last`, `first` and `last_number` are literal. The others read only the reply to this problem.
    """
    start, end = (0, len(text)) if rules.is_literal else reply_span(text, problem)
    found = _in_boxes(Extraction(text, end=end, runs_on=end < len(text)), start, rules, problem)
    if found.answer is not None:
        return found
    if rules.fallback == "last_number" and (number := last_number_match(text)):
        return found._replace(answer=signed(number), method="last_number", span=number.span())
    reply = text[start:end]
    stated = None
    if rules.fallback == "stated_answer":
        is_cut_off = False if found.runs_on else is_cut_off
        if (short := without_loop(reply)) != reply:  # It had nothing more to say.
            reply = short
            is_cut_off = not short.rstrip().endswith((".", "。"))
        if is_cut_off is None:
            is_cut_off = breaks_off(reply)
        stated = stated_answer(reply, problem, is_cut_off, prefers_first=rules.box == "first")
        if (
            stated
            and not (stated.is_new or stated.is_declared)
            and reply[stated.span[0] :] in text[start + len(reply) : end]
        ):
            stated = None  # The loop only repeats what the problem gave.
    elif rules.is_reward and len({each.answer for each in marked_answers(reply)}) == 1:
        stated = marked_answers(reply)[0]
    if stated is None:
        return found
    span = start + stated.span[0], start + stated.span[1]
    return found._replace(
        answer=stated.answer, method="stated_answer", span=span, is_declared=stated.is_declared
    )


def _in_boxes(found: Extraction, start: int, rules: ScoringRules, problem: str) -> Extraction:
    """Adds the last box of the reply that begins at `start`, and the answer that its boxes give."""
    is_literal = rules.box != "final_group"
    text = found.text if is_literal else _with_usual_boxes(found.text[: found.end])
    last_box = None
    usable: deque[Box] = deque(maxlen=_LARGEST_GROUP)
    for box in find_boxes(text):
        if is_literal or box.start >= start:
            last_box = box
            if box.is_usable(text):
                while usable and usable[-1].start > box.start:  # It holds the earlier box.
                    usable.pop()
                if rules.box != "first" or not usable:
                    usable.append(box)
    boxes = list(usable)[-1:] if is_literal else final_group(text, usable, problem)
    if not boxes:
        return found._replace(last_box=last_box)
    if is_literal:
        parts = [boxes[0].content(text)]
    else:
        parts = [*(signed_content(text, box) for box in boxes), *hedges_beside(text, boxes)]
    return found._replace(
        answer=", ".join(parts),
        method="last_boxed",
        span=(boxes[0].content_start, boxes[-1].content_end),
        box=boxes[-1],
        last_box=last_box,
        is_declared=True,
    )


def _with_usual_boxes(text: str) -> str:
    for other, usual in _OTHER_BOXES.items():
        text = text.replace(other, usual)
    return text
