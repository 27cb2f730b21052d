"""The data behind the problem browser. It is cut down to what a browser opens quickly, and says how."""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import polars as pl

from evaluator.analysis.cells import Contender
from evaluator.analysis.outputs.diagnostics import COLUMNS, DIAGNOSTICS, diagnose
from evaluator.analysis.outputs.scan import CallRow
from evaluator.analysis.stored_run import StoredRun
from evaluator.report.explanation import call_name, thought_label, verdict_sentence, vote_sentence
from evaluator.report.verdict import FAILURES
from evaluator.scoring.extraction.extract import extract
from evaluator.scoring.extraction.last_number import DASHES
from evaluator.scoring.extraction.loops import loop_span
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.selection import BEST_OF_N, MAJORITY_VOTE, WEIGHTED_VOTE, Method

_MOST_PROBLEMS = 20_000
_MOST_CALLS = 60_000
_MOST_CHARACTERS = 24_000_000
_MINUS = re.compile(f"[{DASHES}]")
_SIGN_REACH = 16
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


class _Reading(NamedTuple):
    """One run, and where its outputs belong."""

    side: int
    column: str
    seed: str
    run: StoredRun
    is_shown: pl.Expr


def browser_data(sides: Sequence[Contender], title: str = "Problems", share: float = 1) -> dict[str, Any]:
    """Returns the first side's problems, each with all the calls that each run made, in a `share` of a page's room."""
    first = sides[0]
    total = first.scores.problems.height
    calls = sum(run.rows.select(pl.len()).collect().item() for side in sides for run in side.runs)
    count = min(total, _MOST_PROBLEMS, int(share * _MOST_CALLS) * total // max(1, calls))
    shown = {
        column: cell.scores.problems["row_id"].head(max(1, cell.scores.problems.height * count // total))
        for column, cell in first.by_column.items()
    }
    count = sum(map(len, shown.values()))
    readings = [
        _Reading(index, column, seed, run, pl.col("row_id").is_in(shown[column].implode()))
        for index, side in enumerate(sides)
        for column, cell in side.by_column.items()
        for seed, run in cell.by_seed.items()
    ]
    lengths = pl.concat(
        batch["output"].str.len_chars()
        for each in readings
        for batch in each.run.batches(["output"], each.is_shown)
    )
    longest = _longest_kept(lengths.to_list(), int(share * _MOST_CHARACTERS))
    problems = _problems(readings, len(sides), longest, has_columns=len(shown) > 1)

    notes = []
    if count < total:
        notes.append(f"This page has only the first {count:,} of the {total:,} problems.")
        notes += ["`evaluator report RUN --html FILE` has room for more."] if share < 1 else []
    if shortened := (lengths > longest).sum():
        notes.append(
            f"{shortened:,} of {len(lengths):,} outputs are cut to {longest:,} characters, to keep the page small. "
            "Their middles are left out, also from the search. `evaluator show RUN ID --thoughts` has them whole."
        )
    if calls > total * len(sides):
        notes.append(
            "A problem is listed if one answer that counts towards its score matches all the filters."
        )
    return {
        "title": title,
        "runs": [side.name for side in sides],
        "diagnostics": DIAGNOSTICS,
        "problems": problems,
        "notes": notes,
    }


def _problems(
    readings: Sequence[_Reading], sides: int, longest: int, *, has_columns: bool
) -> list[dict[str, Any]]:
    """Returns each problem with, for each side, the answer of each of its seeds."""
    problems: dict[tuple[str, str], dict[str, Any]] = {}
    for side, column, seed, run, is_shown in readings:
        scores = dict(run.scores.by_row().filter(is_shown).rows())
        rows = (row for batch in run.batches(_READ, is_shown) for row in batch.iter_rows(named=True))
        for row_id, group in groupby(rows, itemgetter("row_id")):
            calls = list(group)
            if (column, row_id) not in problems:
                problems[column, row_id] = {
                    "row_id": f"{column}/{row_id}" if has_columns else row_id,
                    "benchmark": column if has_columns else None,
                    **{key: calls[0][key] for key in ("subject", "level", "reference")},
                    "problem": "",
                    "bySeed": [[] for _ in range(sides)],
                }
            problem = problems[column, row_id]
            problem["problem"] = problem["problem"] or calls[0]["problem"] or ""
            problem["bySeed"][side].append(
                _answer(calls, run, longest) | {"seed": seed, "score": scores[row_id]}
            )
    return list(problems.values())


def _longest_kept(lengths: list[int], room: int) -> int:
    """Returns the greatest length to which outputs can be cut so that all of them fit."""
    left = room
    for done, length in enumerate(sorted(lengths)):
        if length * (len(lengths) - done) > left:
            return left // (len(lengths) - done)
        left -= length
    return room


def _answer(calls: Sequence[CallRow], run: StoredRun, longest: int) -> dict[str, Any]:
    samples = [call for call in calls if call["role"] == "answer"]
    rules = run.rules
    return {
        "samples": len(samples),
        "right": sum(call["correct"] for call in samples),
        "method": _METHODS.get(run.method),
        "vote": vote_sentence(calls, run.method, r"\({}\)"),
        "calls": [_call(call, rules, run.method, longest) for call in calls],
    }


def _call(row: CallRow, rules: ScoringRules, method: Method, longest: int) -> dict[str, Any]:
    _, thought, reply = rules.thought.split(row["output"])
    start, end = (0, 0) if row["role"] == "critique" else _answer_span(row, rules)
    loop = loop_span(thought + reply) if row["failure"] == "looped" else None
    start, end = loop or (start, end)
    if loop and start < len(thought):
        end = min(end, len(thought))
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
        "loops": loop is not None,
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


def _answer_span(row: CallRow, rules: ScoringRules) -> tuple[int, int]:
    """Returns the answer's place in the prefill and the output, with a minus that stands before the number or box."""
    found = extract(row["output"], rules, row["problem"] or "", row["finish_reason"])
    text = found.text
    (start, end) = found.span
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
