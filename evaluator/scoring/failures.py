"""The one failure of each wrong output. docs/analysis.md defines them."""

import re

from evaluator.scoring.categories import ErrorCategory, Failure
from evaluator.scoring.extraction.ending import is_cut_off
from evaluator.scoring.extraction.extract import Extraction
from evaluator.scoring.extraction.loops import ends_in_counting_loop, ends_in_loop
from evaluator.scoring.thinking import Thinking

_LONGEST_PREAMBLE = 200
_CALCULATION = re.compile(
    r"[\d)}] ?(?:[-+*/×÷^x]|\\(?:times|cdot|div)) ?[\d(\\$]|=[^=]*=|\\(?:implies|Rightarrow)"
    r"|\d.*[.:。\n]\s.*\w.*[.:。\n]\s",
    re.DOTALL,
)
_GOES_ON = re.compile(r"[0-9A-Za-z]|[.)] +\w+[*:]")  # a longer number, a term or a numbered heading
_STATES = re.compile(r"(?:boxed\{|answer(?: is)?|####|答案[是为]?)[\s:：*$>(\\]*\Z", re.IGNORECASE)


def failure_of(
    found: Extraction, category: ErrorCategory, output: str, finish_reason: str | None, thinking: Thinking
) -> Failure:
    """Judges by the reply to this problem: once that has its answer, a later loop or cut is not why it is wrong."""
    if not found.is_settled and _loops(output, finish_reason):
        return "looped"
    if not found.is_settled and is_cut_off(output, finish_reason):
        return "cut_off"
    if category == "unsupported_expression":
        return "unsupported"
    if category == "no_answer" or found.answer is None:
        return "no_answer"
    return "no_working" if _answers_at_once(found, found.answer, thinking.split(output)[1]) else "mistake"


def _loops(output: str, finish_reason: str | None) -> bool:
    if finish_reason == "loop" or ends_in_loop(output, finish_reason):
        return True
    return finish_reason != "eos" and ends_in_counting_loop(output)


def _answers_at_once(found: Extraction, answer: str, thought: str) -> bool:
    """Returns whether no working stands before the place where the output first gives its answer."""
    if re.sub(r"<[^<>]*>|\[/?THINK\]|\s", "", thought[:_LONGEST_PREAMBLE]):
        return False
    reply = found.text[: found.end]
    before, given, after = reply[: 2 * _LONGEST_PREAMBLE + len(answer)].partition(answer)
    if _is_working(before) or not given:
        return not _is_working(reply)
    stands_alone = not any(map(str.isalnum, before)) and len(after.strip(" ").partition("\n")[0].split()) < 3
    is_whole = not _GOES_ON.match(after) and not _CALCULATION.match(answer[-1:] + after[:12])
    return is_whole and (
        stands_alone or bool(_STATES.search(before)) or not _is_working(reply.replace(answer, "0"))
    )


def _is_working(text: str) -> bool:
    return len(text.strip()) > _LONGEST_PREAMBLE or _CALCULATION.search(text.strip() + " ") is not None
