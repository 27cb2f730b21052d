"""What a run would have scored and cost with less: fewer samples, fewer rounds, or a lower token limit."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evaluator.analysis.json_form import inline
from evaluator.analysis.outputs.budget import BudgetPoint, scores_within
from evaluator.analysis.statistics.scores import Estimate, Scores
from evaluator.analysis.statistics.subsets import MOST_SAMPLES, best_of_k, vote_of_k, weighted_vote_of_k
from evaluator.analysis.stored_run import TOTAL_TOKENS, StoredRun
from evaluator.scoring.selection import BEST_OF_N, MAJORITY_VOTE, WEIGHTED_VOTE, Candidate, Method

# Samples and rounds come whole, so a setting may pass the budget by this much.
BUDGET_SLACK = 0.1
_OVER_SUBSETS = {MAJORITY_VOTE: vote_of_k, WEIGHTED_VOTE: weighted_vote_of_k, BEST_OF_N: best_of_k}


@dataclass(frozen=True)
class CostPoint:
    """`total_tokens` buys one answer to each problem. Without a key, it is the run as it was made."""

    key: str | None  # samples, rounds or max_new_tokens
    value: int | None
    total_tokens: int | None
    score: Estimate = inline(Estimate)


class Setting(NamedTuple):
    key: str | None
    value: int | None
    total_tokens: int | None
    scores: Scores

    @property
    def point(self) -> CostPoint:
        return CostPoint(self.key, self.value, self.total_tokens, self.scores.estimate)


class _Calls(NamedTuple):
    """One problem's calls."""

    candidates: list[Candidate]
    verdicts: list[bool]
    tokens: list[int]  # empty if any count is unknown

    def verdict(self, method: Method, calls: int | None = None) -> bool:
        return self.verdicts[method.select(self.candidates[:calls])]


def method_settings(run: StoredRun, method: Method) -> list[Setting]:
    """Returns the method's result with each number of rounds or samples. Past 1,024 samples it gives none."""
    rows = run.rows if method == run.method else run.rows.with_columns(selection_score=None)
    grouped = rows.group_by("row_id", maintain_order=True).agg("correct", TOTAL_TOKENS, *Candidate._fields)
    problems = [
        _Calls(list(map(Candidate, *known)), verdicts, [] if None in tokens else tokens)
        for _, verdicts, tokens, *known in grouped.collect().iter_rows()
    ]
    counts = np.array([len(each.verdicts) for each in problems])
    is_counted = all(each.tokens for each in problems)
    blank = Scores(run.scores.problems, method)

    def setting(key: str, value: int, tokens: float, right: Any, answers: Any) -> Setting:
        scores = blank.with_columns(right=pl.Series(right, dtype=pl.Float64), answers=answers)
        return Setting(key, value, round(tokens) if is_counted else None, scores)

    if method.refines:  # A refinement that ended early stays as it was through the later rounds.
        return [
            setting(
                "rounds",
                calls // 2,
                sum(sum(each.tokens[:calls]) for each in problems),
                [float(each.verdict(method, calls)) for each in problems],
                1,
            )
            for calls in range(1, 2 * (counts.max(initial=0) // 2) + 2, 2)
        ]
    if not 0 < counts.max(initial=0) <= MOST_SAMPLES:
        return []
    curves = [_OVER_SUBSETS[method](each.candidates, each.verdicts).copy() for each in problems]
    for curve, each in zip(curves, problems, strict=True):
        curve[-1] = each.verdict(method)  # All samples are one subset, and the method breaks its own ties.
    a_sample = sum(sum(each.tokens) / len(each.verdicts) for each in problems)
    # The n samples of a problem are worth n / k answers of k samples each.
    return [
        setting(
            "samples", k, k * a_sample, np.array([curve[k - 1] for curve in curves]) * counts / k, counts / k
        )
        for k in range(1, counts.min() + 1)
    ]


def as_made(run: StoredRun) -> Setting:
    tokens = _tokens_for_answers(run, _token_counts(run))
    has_samples = run.scores.estimate.scored > run.scores.problems.height
    return (
        Setting("samples", 1, tokens, run.scores) if has_samples else Setting(None, None, tokens, run.scores)
    )


def within_budget(run: StoredRun, total_tokens: int) -> Setting | None:
    """Returns the most that the run could have done for that many tokens, or None if even its least costs more."""
    if run.can_be_cut:
        rows = _token_counts(run)
        limits = range(1, (run.token_limit or 0) + 1)
        limit = bisect_right(limits, total_tokens, key=lambda each: _tokens_for_answers(run, rows, each))
        if not limit:
            return None
        return Setting(
            "max_new_tokens", limit, _tokens_for_answers(run, rows, limit), scores_within(run, limit)
        )
    # The first setting, one sample or a draft alone, is not the method at all.
    settings = method_settings(run, run.method)[1:] if run.method.selects else [as_made(run)]
    affordable = [each for each in settings if (each.total_tokens or 0) <= total_tokens * (1 + BUDGET_SLACK)]
    return affordable[-1] if affordable else None


def cost_curve(run: StoredRun, budget_curve: Sequence[BudgetPoint] | None) -> list[CostPoint] | None:
    if run.method.selects:
        return [setting.point for setting in method_settings(run, run.method)]
    if budget_curve is None:
        return None
    rows = _token_counts(run)
    return [
        CostPoint("max_new_tokens", point.budget, _tokens_for_answers(run, rows, point.budget), point.score)
        for point in budget_curve
    ]


def _token_counts(run: StoredRun) -> pl.DataFrame:
    return run.rows.select(
        "output_tokens", read=TOTAL_TOKENS - pl.col("output_tokens"), calls=pl.len().over("row_id")
    ).collect()


def _tokens_for_answers(run: StoredRun, rows: pl.DataFrame, limit: int | None = None) -> int:
    """Returns the tokens that a run's answers cost."""
    # Where every sample is an answer, an answer costs the mean of its problem's samples.
    tokens = rows["read"] + rows["output_tokens"].clip(upper_bound=limit)
    return round((tokens if run.method.selects else tokens / rows["calls"]).sum())
