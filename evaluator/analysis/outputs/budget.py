"""Accuracy against the token budget, from one run: each stored output is cut short and scored again."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from evaluator.analysis.json_form import inline
from evaluator.analysis.statistics.scores import Estimate, Scores
from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import score

_FIRST_BUDGET = 16
_COLUMNS = ("row_id", "output", "output_token_ends", "output_tokens", "reference", "problem", "correct")


@dataclass(frozen=True)
class BudgetPoint:
    budget: int
    score: Estimate = inline(Estimate)
    output_tokens: int = 0


def budget_curve(run: StoredRun, limit: int) -> list[BudgetPoint]:
    """Gives the score at 16, 32, 64, ... tokens, and at the limit."""
    doublings = (_FIRST_BUDGET << n for n in range(limit.bit_length()))
    budgets = [*(budget for budget in doublings if budget < limit), limit]
    lengths = run.scored.select("output_tokens").collect().to_series()
    return [
        BudgetPoint(budget, scores.estimate, int(lengths.clip(upper_bound=budget).sum()))
        for budget, scores in zip(budgets, scores_within(run, budgets), strict=True)
    ]


def scores_within(run: StoredRun, budgets: Sequence[int]) -> list[Scores]:
    rules = run.rules
    verdicts = pl.concat(
        batch.select("row_id", *(_verdicts(batch, budget, rules).alias(str(budget)) for budget in budgets))
        for batch in run.batches(_COLUMNS, run.is_scored)
    )
    right = verdicts.group_by("row_id", maintain_order=True).sum()
    return [run.scores.with_columns(right=right[str(budget)]) for budget in budgets]


def _verdicts(rows: pl.DataFrame, budget: int, rules: ScoringRules) -> pl.Series:
    is_cut = rows["output_tokens"] > budget
    cut = rows.filter(is_cut).select(
        pl.col("output").str.slice(0, pl.col("output_token_ends").list.get(budget - 1)),
        "reference",
        "problem",
        "row_id",
    )
    verdicts = [
        score(output, reference, rules, problem, "length", row_id).correct
        for output, reference, problem, row_id in cut.iter_rows()
    ]
    return rows["correct"].clone().scatter(is_cut.arg_true(), pl.Series(verdicts, dtype=pl.Boolean))
