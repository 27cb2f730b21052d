"""Which part of an output is its answer, by `scoring.box`, `scoring.fallback` and `scoring.thinking`."""

from collections import deque
from typing import NamedTuple

from evaluator.scoring.categories import ExtractionMethod, ThinkingStatus
from evaluator.scoring.extraction.box_groups import final_group, hedges_beside, signed_content
from evaluator.scoring.extraction.boxes import Box, find_boxes
from evaluator.scoring.extraction.last_number import last_number_match, signed
from evaluator.scoring.extraction.loops import without_loop
from evaluator.scoring.extraction.run_on import before_invented_thought, reply_span
from evaluator.scoring.prose.announced import marked_answers
from evaluator.scoring.prose.stated_answer import looks_finished, stated_answer
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.thinking import before_end_token

_LARGEST_GROUP = 32
_AFTER_A_FINAL_BOX = 60  # characters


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


def extract(
    output: str, rules: ScoringRules, problem: str = "", finish_reason: str | None = None
) -> Extraction:
    is_cut = is_cut_off(finish_reason)
    own = output if rules.is_literal else before_invented_thought(output, problem, rules.thought)
    is_cut = is_cut if own == output else False
    status, thought, reply = rules.thought.split(own)
    found = _in_text(reply if rules.thinking == "exclude" else thought + reply, rules, problem, is_cut)
    found = found._replace(offset=len(thought) if rules.thinking == "exclude" else 0)
    if found.answer is None and thought and rules.thinking == "exclude" and not rules.is_reward:
        last = None
        if status == "unclosed" and (finish_reason == "eos" or before_end_token(output) != output):
            last = _in_text(thought, rules, problem, is_cut_off=False)
        elif status == "unclosed" and (end := thought.rfind("</answer>")) >= 0:
            last = _in_text(thought[:end], rules, problem, is_cut_off=False)
            # A thought may only mention the tags, as the prompt did.
            last = (
                None
                if thought[end:].strip() != "</answer>" and last.span[0] < thought.find("<answer>")
                else last
            )
        elif status == "closed" and (
            is_cut or (is_cut is None and reply.strip() and not looks_finished(reply))
        ):
            last = _in_text(thought, rules.changed(fallback="none"), problem, is_cut_off=False)
            rest = thought[last.span[1] :]
            last = (
                None if len(rest) > _AFTER_A_FINAL_BOX or any(map(str.isdigit, rest)) or "?" in rest else last
            )
        found = last._replace(is_in_thought=True) if last and last.answer is not None else found
    return found._replace(thinking_status=status)


def is_cut_off(finish_reason: str | None) -> bool | None:
    return None if finish_reason is None else finish_reason in ("length", "loop")


def _in_text(text: str, rules: ScoringRules, problem: str, is_cut_off: bool | None) -> Extraction:
    """The rules `last`, `first` and `last_number` are literal. The others read only the reply to this problem."""
    is_literal = rules.box != "final_group"
    start, end = (0, len(text)) if rules.is_literal else reply_span(text, problem)
    last_box = None
    usable: deque[Box] = deque(maxlen=_LARGEST_GROUP)
    for box in find_boxes(text if is_literal else text[:end]):
        if is_literal or box.start >= start:
            last_box = box
            if box.is_usable(text):
                while usable and usable[-1].start > box.start:  # It holds the earlier box.
                    usable.pop()
                if rules.box != "first" or not usable:
                    usable.append(box)
    if boxes := list(usable)[-1:] if is_literal else final_group(text, usable, problem):
        parts = [box.content(text) if is_literal else signed_content(text, box) for box in boxes]
        answer = ", ".join(parts if is_literal else [*parts, *hedges_beside(text, boxes)])
        span = boxes[0].content_start, boxes[-1].content_end
        return Extraction(text, answer, "last_boxed", span, boxes[-1], last_box)
    stated, reply = None, text[start:end]
    if rules.fallback == "stated_answer":
        is_cut_off = is_cut_off if end == len(text) else False
        if (
            short := without_loop(reply)
        ) != reply:  # It had nothing more to say, and its last sentence is whole.
            reply, is_cut_off = short, None if short.rstrip().endswith((".", "。")) else True
        stated = stated_answer(reply, problem, is_cut_off, prefers_first=rules.box == "first")
    elif rules.fallback == "last_number" and (found := last_number_match(text)):
        return Extraction(text, signed(found), "last_number", found.span(), None, last_box)
    elif rules.is_reward and len({each.answer for each in marked_answers(reply)}) == 1:
        stated = marked_answers(reply)[0]
    if stated is None:
        return Extraction(text, last_box=last_box)
    return Extraction(
        text, stated.answer, "stated_answer", (start + stated.span[0], start + stated.span[1]), None, last_box
    )
