"""Accuracy against the token budget, from one run: each stored output is cut short and scored again."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from evaluator.analysis.copies import size_of
from evaluator.analysis.intervals import accuracy_figures
from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import score

_FIRST_BUDGET = 16
_COLUMNS = ("row_id", "output", "output_token_ends", "input_tokens", "output_tokens", "reference", "correct")


def budgets_up_to(limit: int) -> list[int]:
    return [
        *(budget for budget in (_FIRST_BUDGET << n for n in range(limit.bit_length())) if budget < limit),
        limit,
    ]


def rows_to_cut(run: StoredRun) -> pl.DataFrame:
    return pl.concat(run.batches(_COLUMNS, pl.col("selected")))


def budget_curve(run: StoredRun, budgets: Iterable[int]) -> list[dict[str, Any]] | None:
    """None if token offsets were not stored, as for an imported run."""
    rows, rules = rows_to_cut(run), run.rules
    if rows.is_empty() or rows["output_token_ends"].has_nulls():
        return None
    size = size_of(run.selected)
    return [
        {
            "budget": budget,
            **accuracy_figures(int(verdicts_within(rows, budget, rules).sum()), rows.height, size),
            "output_tokens": rows["output_tokens"].clip(upper_bound=budget).sum(),
        }
        for budget in budgets
    ]


def verdicts_within(rows: pl.DataFrame, budget: int, rules: ScoringRules) -> pl.Series:
    is_cut = rows["output_tokens"] > budget
    cut = rows.filter(is_cut).select(
        pl.col("output").str.slice(0, pl.col("output_token_ends").list.get(budget - 1)), "reference"
    )
    verdicts = [score(output, reference, rules).correct for output, reference in cut.iter_rows()]
    return rows["correct"].clone().scatter(is_cut.arg_true(), pl.Series(verdicts, dtype=pl.Boolean))
