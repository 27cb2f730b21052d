"""Figures over several samples of each problem."""

from math import comb
from statistics import fmean
from typing import Any

import polars as pl

from evaluator.analysis.copies import PROBLEM
from evaluator.analysis.intervals import clustered_interval


def sample_figures(rows: pl.LazyFrame, samples: int) -> dict[str, Any]:
    means = problem_means(rows)
    return {
        "pass_at_k": {str(k): chance for k, chance in pass_at_k(rows).items()},
        "sample_accuracy": fmean(means),
        "sample_accuracy_ci95": list(clustered_interval(means, samples)),
    }


def problem_means(rows: pl.LazyFrame) -> list[float]:
    means = row_means(rows).group_by(PROBLEM, maintain_order=True).agg(pl.col("mean").mean())
    return means.collect()["mean"].to_list()


def row_means(rows: pl.LazyFrame) -> pl.LazyFrame:
    answers = rows.filter(pl.col("role") == "answer").group_by("row_id", maintain_order=True)
    return answers.agg(pl.col("problem_sha256", "reference").first(), mean=pl.col("correct").mean())


def pass_at_k(rows: pl.LazyFrame) -> dict[int, float]:
    """The chance that one of k samples is right, by the unbiased estimator 1 - C(n-c, k) / C(n, k).

    It goes up to the fewest samples that any problem has.
    """
    tallies = (
        rows.filter(pl.col("role") == "answer")
        .group_by("row_id")
        .agg(samples=pl.len(), right=pl.col("correct").sum())
        .group_by("samples", "right")
        .len()
        .sort("samples", "right")
        .collect()
        .rows()
    )
    problems = sum(count for _, _, count in tallies)
    return {
        k: sum(count * (1 - comb(n - c, k) / comb(n, k)) for n, c, count in tallies) / problems
        for k in range(1, tallies[0][0] + 1)
    }
