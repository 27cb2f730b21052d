"""What a run would have scored and cost with less: fewer samples, fewer rounds, or a lower token limit."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import getitem
from typing import Any

import polars as pl

from evaluator.analysis.budget import rows_to_cut, verdicts_within
from evaluator.analysis.copies import size_of
from evaluator.analysis.intervals import accuracy_figures
from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.selection import METHODS, Candidate

# Samples and rounds come whole, so a setting may pass the budget by this much.
BUDGET_SLACK = 0.1


@dataclass(frozen=True)
class Setting:
    key: str  # samples, rounds or max_new_tokens
    value: int
    total_tokens: int | None
    verdicts: dict[str, bool]  # by row id

    def describe(self, size: float) -> dict[str, Any]:
        about = {"key": self.key, "value": self.value, "total_tokens": self.total_tokens}
        return about | accuracy_figures(sum(self.verdicts.values()), len(self.verdicts), size)


def method_settings(rows: pl.LazyFrame, kind: str) -> list[Setting]:
    """Returns the method's result on each problem's first k samples or rounds, for every k."""
    columns = ["correct", *Candidate._fields]
    tokens = pl.col("input_tokens") + pl.col("output_tokens")
    problems = rows.group_by("row_id", maintain_order=True).agg(*columns, tokens=tokens).collect().to_dicts()
    if not problems:
        return []
    counts = [len(problem["correct"]) for problem in problems]
    is_refinement = kind == "self_refine"
    # A refinement that ended early stays as it was through the later rounds.
    steps = range(max(counts) // 2 + 1) if is_refinement else range(1, min(counts) + 1)
    candidates = [list(map(Candidate, *map(problem.__getitem__, Candidate._fields))) for problem in problems]
    chosen = [[METHODS[kind].select(calls[: end + 1]) for end in range(len(calls))] for calls in candidates]
    is_counted = [None not in problem["tokens"] for problem in problems]
    spent = [list(accumulate(problem["tokens"])) for problem in problems] if all(is_counted) else []
    settings = []
    for step in steps:
        last = [min(2 * step + 1 if is_refinement else step, count) - 1 for count in counts]
        verdicts = {
            problem["row_id"]: problem["correct"][choices[call]]
            for problem, choices, call in zip(problems, chosen, last, strict=True)
        }
        total = sum(map(getitem, spent, last)) if spent else None
        settings.append(Setting("rounds" if is_refinement else "samples", step, total, verdicts))
    return settings


def tokens_behind_answers(run: StoredRun) -> int:
    """Of a single strategy, later samples cost tokens and change no answer."""
    rows = run.selected if run.strategy == "single" else run.rows
    return int(rows.select((pl.col("input_tokens") + pl.col("output_tokens")).sum()).collect().item())


def within_budget(run: StoredRun, total_tokens: int) -> Setting | None:
    """Returns the most that the run could have done for that many tokens, or None if even its least costs more."""
    if not run.can_be_cut:
        affordable = [
            setting
            for setting in method_settings(run.rows, run.strategy)
            if setting.total_tokens is not None and setting.total_tokens <= total_tokens * (1 + BUDGET_SLACK)
        ]
        return affordable[0 if run.strategy == "single" else -1] if affordable else None
    rows = rows_to_cut(run)

    def cost(limit: int) -> int:
        return int((rows["input_tokens"] + rows["output_tokens"].clip(upper_bound=limit)).sum())

    limit = bisect_right(range(1, (run.token_limit or 0) + 1), total_tokens, key=cost)
    if not limit:
        return None
    verdicts = verdicts_within(rows, limit, run.rules)
    return Setting("max_new_tokens", limit, cost(limit), dict(zip(rows["row_id"], verdicts, strict=True)))


def cost_curve(run: StoredRun, budget_curve: Sequence[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
    if run.strategy != "single":
        size = size_of(run.selected)
        return [setting.describe(size) for setting in method_settings(run.rows, run.strategy)]
    if budget_curve is None:
        return None
    prompts = run.selected.select(pl.col("input_tokens").sum()).collect().item()
    return [
        {"key": "max_new_tokens", "value": point["budget"], "total_tokens": prompts + point["output_tokens"]}
        | {key: point[key] for key in ("correct", "accuracy", "accuracy_ci95")}
        for point in budget_curve
    ]
