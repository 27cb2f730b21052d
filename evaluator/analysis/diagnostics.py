"""Signs in an output of why it went wrong. None of them changes a verdict."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

import polars as pl

from evaluator.scoring.boxes import find_boxes
from evaluator.scoring.last_number import last_number
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.verifier import verify

DIAGNOSTICS = {
    "cut_off": "cut off by the token limit",
    "looping": "stuck in a loop",
    "kept_going": "boxed an answer and kept going",
    "boxes_disagree": "several boxes that disagree",
    "invented_question": "went on to another question",
    "earlier_box_right": "an earlier box was right",
    "last_number_right": "the last number was right",
    "right_in_thought": "the right answer stood in the thought",
}
COLUMNS = ["output", "reference", "correct", "finish_reason", "text_after_box", "extraction_method"]

_PROBE = 16
_SHORTEST_LOOP = 48
_REPEATS = 3
_PERIODS_TRIED = 64
_BOXES_COMPARED = 32
# A heading such as "Question 2:", on a later line than the first.
_QUESTION = re.compile(
    r"\S[^\S\n]*+\n[\s#*]{0,20}+(?:(?:Question|Problem|Exercise)(?: ?[0-9]+[:.]?|:)|Q[0-9]*:)"
)


def diagnose(row: Mapping[str, Any], rules: ScoringRules) -> list[str]:
    output, reference, is_wrong = rules.scored_text(row["output"]), row["reference"], not row["correct"]
    thought = rules.thought.split(row["output"])[1] if is_wrong else ""
    contents = [box.content(output) for box in find_boxes(output) if box.is_usable(output)]
    earlier = [content for content in dict.fromkeys(contents) if content != contents[-1]][:_BOXES_COMPARED]
    number = last_number(output) if is_wrong and row["extraction_method"] != "last_number" else None

    def is_right(answer: str) -> bool:
        return bool(verify(reference, answer, rules.tolerance, rules.generous))

    signs = {
        "cut_off": row["finish_reason"] == "length",
        "looping": ends_in_loop(row["output"]),
        "kept_going": row["text_after_box"],
        "boxes_disagree": any(verify(contents[-1], content).status == "different" for content in earlier),
        "invented_question": _QUESTION.search(output) is not None,
        "earlier_box_right": is_wrong and any(map(is_right, earlier)),
        "last_number_right": number is not None and is_right(number),
        "right_in_thought": any(map(is_right, _answers_in(thought))),
    }
    return [name for name, is_seen in signs.items() if is_seen]


def _answers_in(thought: str) -> list[str]:
    """Returns its last boxes, or with none its last number."""
    boxes = dict.fromkeys(box.content(thought) for box in find_boxes(thought) if box.is_usable(thought))
    return list(boxes)[-_BOXES_COMPARED:] or list(filter(None, [last_number(thought)]))


def ends_in_loop(output: str) -> bool:
    """Whether it ends in three exact repeats of something, over at least 48 characters."""
    text = output.rstrip("\ufffd")
    probe, start = text[-_PROBE:], len(text) - _PROBE
    for _ in range(_PERIODS_TRIED):
        start = text.rfind(probe, 0, max(0, start + _PROBE - 1))
        period = len(text) - _PROBE - start
        span = max(_REPEATS * period, _SHORTEST_LOOP)
        if start < 0 or span > len(text):
            break
        if text[-span:-period] == text[period - span :]:
            return True
    return False


def count_diagnostics(selected: pl.LazyFrame, rules: ScoringRules) -> dict[str, dict[str, int | None]]:
    """For each sign, how many wrong answers and how many right ones show it."""
    rows = selected.select(COLUMNS).collect()
    signs = pl.Series(
        "sign", [diagnose(row, rules) for row in rows.iter_rows(named=True)], pl.List(pl.String)
    )
    flags = rows.select("correct", signs)
    counts: dict[str, dict[str, int | None]] = {
        name: flags.filter(pl.col("sign").list.contains(name))
        .select(wrong=(~pl.col("correct")).sum(), right=pl.col("correct").sum())
        .row(0, named=True)
        for name in DIAGNOSTICS
    }
    if rows["finish_reason"].has_nulls():
        counts["cut_off"] = {"wrong": None, "right": None}
    return counts


def tokens_after_last_box(selected: pl.LazyFrame, prefill: str) -> int | None:
    """The end token is not counted: an output has to end. None if token offsets were not stored."""
    rows = selected.select("output", "output_token_ends", "finish_reason", "has_box").collect()
    if rows["output_token_ends"].has_nulls():
        return None
    total = 0
    for output, ends, finish_reason, _ in rows.filter("has_box").iter_rows():
        text = prefill + output
        box_end = max((box.end for box in find_boxes(text) if box.is_usable(text)), default=len(text)) - len(
            prefill
        )
        total += max(0, len(ends) - bisect_left(ends, box_end) - 1 - (finish_reason == "eos"))
    return total
