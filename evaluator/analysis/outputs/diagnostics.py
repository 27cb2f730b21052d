"""Signs in an output of why it went wrong. None of them changes a verdict."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.extraction.boxes import find_boxes
from evaluator.scoring.extraction.last_number import last_number
from evaluator.scoring.extraction.loops import ends_in_loop
from evaluator.scoring.judging.judge import judge
from evaluator.scoring.rules import ScoringRules

DIAGNOSTICS = {
    "cut_off": "reached the token limit",
    "looping": "ends by repeating itself",
    "kept_going": "boxed an answer and kept going",
    "boxes_disagree": "several boxes that disagree",
    "invented_question": "went on to another question",
    "earlier_box_right": "an earlier box was right",
    "last_number_right": "the last number was right",
    "right_in_thought": "the right answer stood in the thought",
}
COLUMNS = [
    "output",
    "problem",
    "reference",
    "correct",
    "finish_reason",
    "text_after_box",
    "extraction_method",
]

_BOXES_COMPARED = 32
# A heading such as "Question 2:", on a later line than the first.
_QUESTION = re.compile(
    r"\S[^\S\n]*+\n[\s#*]{0,20}+(?:(?:Question|Problem|Exercise)(?: ?[0-9]+[:.]?|:)|Q[0-9]*:)"
)


def diagnose(row: Mapping[str, Any], rules: ScoringRules) -> list[str]:
    output = rules.scored_text(row["output"])
    reference = row["reference"]
    is_wrong = not row["correct"]
    thought = rules.thought.split(row["output"])[1] if is_wrong else ""
    contents = [box.content(output) for box in find_boxes(output) if box.is_usable(output)]
    earlier = [content for content in dict.fromkeys(contents) if content != contents[-1]][:_BOXES_COMPARED]
    number = last_number(output) if is_wrong and row["extraction_method"] != "last_number" else None

    def is_right(answer: str) -> bool:
        return bool(judge(reference, answer, row["problem"], rules.tolerance, rules.generous))

    signs = {
        "cut_off": row["finish_reason"] == "length",
        "looping": ends_in_loop(row["output"], row["finish_reason"]),
        "kept_going": row["text_after_box"],
        "boxes_disagree": any(judge(contents[-1], content).status == "different" for content in earlier),
        "invented_question": _QUESTION.search(output) is not None,
        "earlier_box_right": is_wrong and any(map(is_right, earlier)),
        "last_number_right": number is not None and is_right(number),
        "right_in_thought": any(map(is_right, _answers_in(thought))),
    }
    return [name for name, is_seen in signs.items() if is_seen]


def _answers_in(thought: str) -> list[str]:
    """Returns a thought's last boxes, or with none its last number."""
    boxes = dict.fromkeys(box.content(thought) for box in find_boxes(thought) if box.is_usable(thought))
    return list(boxes)[-_BOXES_COMPARED:] or list(filter(None, [last_number(thought)]))


@dataclass(frozen=True)
class SignCount:
    """How many wrong answers and how many right ones show a sign. None if that is unknown."""

    wrong: int | None
    right: int | None


class Diagnostics:
    """Counts the signs, and the tokens after each output's last box."""

    columns: Sequence[str] = (*COLUMNS, "has_box", "output_token_ends")

    def __init__(self, run: StoredRun) -> None:
        self.where = run.is_scored
        self._rules = run.rules
        self._signs = Counter[tuple[str, bool]]()
        self._knows_endings = True
        self.tokens_after_last_box: int | None = 0  # None if token offsets were not stored

    def add(self, row: Mapping[str, Any]) -> None:
        self._signs.update((sign, row["correct"]) for sign in diagnose(row, self._rules))
        self._knows_endings &= row["finish_reason"] is not None
        if (ends := row["output_token_ends"]) is None or self.tokens_after_last_box is None:
            self.tokens_after_last_box = None
        elif row["has_box"]:
            text = self._rules.prefill + row["output"]
            box_end = max((box.end for box in find_boxes(text) if box.is_usable(text)), default=len(text))
            after = len(ends) - bisect_left(ends, box_end - len(self._rules.prefill)) - 1
            self.tokens_after_last_box += max(
                0, after - (row["finish_reason"] == "eos")
            )  # An output has to end.

    def counts(self) -> dict[str, SignCount]:
        found = {name: SignCount(self._signs[name, False], self._signs[name, True]) for name in DIAGNOSTICS}
        return found if self._knows_endings else found | {"cut_off": SignCount(None, None)}
