"""Accuracy against the token budget, from one run: each stored output is cut short and scored again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evaluator.analysis.json_form import inline
from evaluator.analysis.outputs.scan import CallRow, is_right, scan
from evaluator.analysis.statistics.scores import Estimate, Scores
from evaluator.analysis.stored_run import StoredRun

_FIRST_BUDGET = 16


@dataclass(frozen=True)
class BudgetPoint:
    budget: int
    score: Estimate = inline(Estimate)
    output_tokens: int = 0


class WithinBudgets:
    """Counts each problem's right answers, with the outputs cut at each of these numbers of tokens."""

    columns: Sequence[str] = ("output_token_ends", "output_tokens")

    def __init__(self, run: StoredRun, budgets: Sequence[int]) -> None:
        self.where = run.is_scored
        self._run = run
        self._rules = run.rules
        self._budgets = budgets
        self._right: dict[str, NDArray[np.int_]] = defaultdict(lambda: np.zeros(len(budgets), int))

    @classmethod
    def up_to(cls, run: StoredRun, limit: int) -> Self:
        """Takes 16, 32, 64, ... tokens, and the limit."""
        doublings = (_FIRST_BUDGET << n for n in range(limit.bit_length()))
        return cls(run, [*(budget for budget in doublings if budget < limit), limit])

    def add(self, row: CallRow) -> None:
        self._right[row["row_id"]] += [
            is_right(row, self._rules, cut_at=int(row["output_token_ends"][budget - 1]), ending="length")
            if row["output_tokens"] > budget
            else row["correct"]
            for budget in self._budgets
        ]

    def scores(self) -> list[Scores]:
        right = np.array([self._right[row_id] for row_id in self._run.scores.problems["row_id"]])
        return [self._run.scores.with_columns(right=pl.Series(column)) for column in right.T]

    def curve(self) -> list[BudgetPoint]:
        lengths = self._run.scored.select("output_tokens").collect().to_series()
        return [
            BudgetPoint(budget, scores.estimate, int(lengths.clip(upper_bound=budget).sum()))
            for budget, scores in zip(self._budgets, self.scores(), strict=True)
        ]


def scores_within(run: StoredRun, budget: int) -> Scores:
    scan(run, [reader := WithinBudgets(run, [budget])])
    return reader.scores()[0]
