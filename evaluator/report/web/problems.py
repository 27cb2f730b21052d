"""The data behind the problem browser. It is cut down to what a browser opens quickly, and says how."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from evaluator.analysis.outputs.diagnostics import COLUMNS, DIAGNOSTICS, diagnose
from evaluator.analysis.stored_run import StoredRun
from evaluator.report.explanation import call_name, thought_label, verdict_sentence, vote_sentence
from evaluator.report.verdict import FAILURES
from evaluator.scoring.extraction.extract import extract
from evaluator.scoring.extraction.last_number import DASHES
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.selection import BEST_OF_N, MAJORITY_VOTE, WEIGHTED_VOTE, Method

_MOST_PROBLEMS = 20_000
_MOST_CALLS = 60_000
_MOST_CHARACTERS = 24_000_000
_MINUS, _SIGN_REACH = re.compile(f"[{DASHES}]"), 16
_METHODS = {MAJORITY_VOTE: "vote", WEIGHTED_VOTE: "weighted vote", BEST_OF_N: "best"}
_READ = [
    *COLUMNS,
    *(
        "row_id",
        "subject",
        "level",
        "sample",
        "call_index",
        "role",
        "selected",
        "kept",
        "refinement_end",
    ),
    *(
        "extracted_answer",
        "error_category",
        "format_status",
        "verify_method",
        "verify_detail",
        "selection_score",
    ),
    *("failure", "output_tokens", "thinking_status", "thinking_tokens"),
]

Row = Mapping[str, Any]


def browser_data(
    runs: Sequence[tuple[str, StoredRun]], title: str = "Problems", share: float = 1
) -> dict[str, Any]:
    """Returns the first run's problems, each with all the calls that each run made, in a `share` of a page's room."""
    groups = [name for name, run in runs if len(run.members) > 1]
    runs = [(name, run.members[0]) for name, run in runs]
    first = runs[0][1]
    total = first.scores.problems.height
    calls = sum(run.rows.select(pl.len()).collect().item() for _, run in runs)
    count = max(1, min(_MOST_PROBLEMS, int(share * _MOST_CALLS) * total // max(1, calls)))
    ids = first.scores.problems["row_id"].head(count)
    is_shown = pl.col("row_id").is_in(ids.implode())
    lengths = pl.concat(
        batch["output"].str.len_chars() for _, run in runs for batch in run.batches(["output"], is_shown)
    )
    longest = _longest_kept(lengths.to_list(), int(share * _MOST_CHARACTERS))

    problems: dict[str, dict[str, Any]] = {}
    for side, (_, run) in enumerate(runs):
        scores = dict(run.scores.only(ids).by_row().rows())
        rows = (row for batch in run.batches(_READ, is_shown) for row in batch.iter_rows(named=True))
        for made in (list(calls) for _, calls in groupby(rows, itemgetter("row_id"))):
            about = {key: made[0][key] for key in ("row_id", "subject", "level", "reference")}
            problem = problems.setdefault(
                about["row_id"], about | {"problem": "", "answers": [None] * len(runs)}
            )
            problem["problem"] = problem["problem"] or made[0]["problem"] or ""
            problem["answers"][side] = _answer(made, run, longest) | {"score": scores[about["row_id"]]}
    notes = [f"Of the group {name}, these are the outputs of its first run." for name in groups]
    if count < total:
        notes.append(f"This page has only the first {count:,} of the {total:,} problems.")
        notes += ["`evaluator report RUN --html FILE` has room for more."] if share < 1 else []
    if shortened := (lengths > longest).sum():
        notes.append(
            f"{shortened:,} of {len(lengths):,} outputs are cut to {longest:,} characters, to keep the page small. "
            "Their middles are left out, also from the search. `evaluator show RUN ID --thoughts` has them whole."
        )
    if calls > total * len(runs):
        notes.append(
            "A problem is listed if one answer that counts towards its score matches all the filters."
        )
    return {
        "title": title,
        "runs": [name for name, _ in runs],
        "diagnostics": DIAGNOSTICS,
        "problems": list(problems.values()),
        "notes": notes,
    }


def _longest_kept(lengths: list[int], room: int) -> int:
    """Returns the greatest length to which outputs can be cut so that all of them fit."""
    left = room
    for done, length in enumerate(sorted(lengths)):
        if length * (len(lengths) - done) > left:
            return left // (len(lengths) - done)
        left -= length
    return room


def _answer(calls: Sequence[Row], run: StoredRun, longest: int) -> dict[str, Any]:
    samples, rules = [call for call in calls if call["role"] == "answer"], run.rules
    return {
        "samples": len(samples),
        "right": sum(call["correct"] for call in samples),
        "method": _METHODS.get(run.method),
        "vote": vote_sentence(calls, run.method, r"\({}\)"),
        "calls": [_call(call, rules, run.method, longest) for call in calls],
    }


def _call(row: Row, rules: ScoringRules, method: Method, longest: int) -> dict[str, Any]:
    _, thought, reply = rules.thought.split(row["output"])
    start, end = (0, 0) if row["role"] == "critique" else _answer_span(row, rules)
    is_scored = row["selected"] or not method.selects
    for_reply = max(longest // 2, longest - len(thought))
    return {
        "name": call_name(row, method),
        "why": verdict_sentence(row, rules),
        "selected": row["selected"],
        "scored": is_scored,
        "correct": row["correct"],
        "category": row["error_category"],
        "failure": row["failure"] and FAILURES[row["failure"]].label,
        "extraction": row["extraction_method"],
        "format": row["format_status"],
        "tokens": row["output_tokens"],
        "score": row["selection_score"],
        "signs": diagnose(row, rules) if is_scored else [],
        "thought": [
            thought_label(row, thought),
            _pieces(thought, start, end, longest - min(len(reply), for_reply)),
        ]
        if thought
        else None,
        "reply": _pieces(reply, start - len(thought), end - len(thought), for_reply),
    }


def _answer_span(row: Row, rules: ScoringRules) -> tuple[int, int]:
    """Returns the answer's place in the prefill and the output, with a minus that stands before the number or box."""
    found = extract(row["output"], rules, row["problem"] or "", row["finish_reason"])
    text, (start, end) = found.text, found.span
    lacks_sign = (found.answer or "").startswith("-") and not _MINUS.match(text[start:end].lstrip())
    signs = list(_MINUS.finditer(text, max(0, start - _SIGN_REACH), start)) if lacks_sign else []
    return found.offset + (signs[-1].start() if signs else start), found.offset + end


def _pieces(text: str, start: int, end: int, longest: int) -> list[str]:
    """Returns the text before the answer, the answer and the rest, as JavaScript counts characters differently."""
    if not 0 <= start < end <= len(text):
        return [_cut(text, longest), "", ""]
    room = max(0, longest - (end - start))
    after = min(len(text) - end, max(room // 4, room - start))
    return [_cut(text[:start], room - after), _cut(text[start:end], longest), _cut(text[end:], after)]


def _cut(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    half = longest // 2
    return f"{text[:half]}\n\n[{len(text) - 2 * half:,} characters are left out here]\n\n{text[len(text) - half :]}"
