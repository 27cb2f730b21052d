"""Scoring all the calls of one problem, for a run, an import and a rescore alike."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import SCORED_COLUMNS, score_row
from evaluator.scoring.selection import Candidate, Method

READ_COLUMNS = (
    "role",
    *SCORED_COLUMNS,
    "selection_score",
    "kept",
    "output_tokens",
    "output_token_ends",
    "thinking_tokens",
)


def score_call(row: dict[str, Any], rules: ScoringRules) -> None:
    """Fills in the scoring columns of one row."""
    row.update(vars(score_row(row, rules)))
    row["thinking_tokens"] = _thinking_tokens(row, rules)


def score_calls(rows: Sequence[dict[str, Any]], rules: ScoringRules, method: Method) -> None:
    """Fills in the scoring columns of one problem's rows, and marks the row that the method selects."""
    for row in rows:
        if row["role"] != "critique":
            score_call(row, rules)
    candidates = [Candidate(row.get("extracted_answer"), row["selection_score"], row["kept"]) for row in rows]
    selected = method.select(candidates)
    for index, row in enumerate(rows):
        row["selected"] = index == selected


def problem_scores(rows: Iterable[Mapping[str, Any]], method: Method) -> dict[str, float]:
    """Returns the share of each problem's answers that are right."""
    verdicts = defaultdict(list)
    for row in rows:
        if row["selected"] or not method.selects:
            verdicts[row["row_id"]].append(row["correct"])
    return {row_id: sum(answers) / len(answers) for row_id, answers in verdicts.items()}


def _thinking_tokens(row: Mapping[str, Any], rules: ScoringRules) -> int | None:
    """Counts a scored row's tokens up to the end of its thought. Without offsets, only a server can have done so."""
    tokens: int | None = row["output_tokens"]
    if row["thinking_status"] == "none":
        return None if tokens is None else 0
    if row["thinking_status"] == "unclosed":
        return tokens
    if (ends := row.get("output_token_ends")) is None:
        return row.get("thinking_tokens") or None
    return bisect_right(ends, len(rules.thought.split(row["output"])[1]) - len(rules.prefill))
