"""Breakdowns of a run's scored rows. They read no output text, and so stay quick on any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from evaluator.analysis.json_form import inline
from evaluator.analysis.statistics.scores import Estimate
from evaluator.analysis.stored_run import StoredRun

QUANTILES = {"min": 0.0, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "max": 1.0}
_BINS = 8
_UNSUPPORTED_LISTED = 1000


@dataclass(frozen=True)
class Breakdown:
    labels: dict[str, Any] = inline(dict)  # its subject, its level or both
    score: Estimate = inline(Estimate)


@dataclass(frozen=True)
class Bin:
    up_to: int
    right: int
    wrong: int


@dataclass(frozen=True)
class Lengths:
    quantiles: dict[str, dict[str, float | None]]  # of all, right and wrong answers
    histogram: list[Bin]


@dataclass(frozen=True)
class VerifyCount:
    method: str
    problems: int
    correct: int


@dataclass(frozen=True)
class UnjudgedAnswer:
    row_id: str
    extracted_answer: str
    verify_detail: str | None


def accuracy_by(run: StoredRun, keys: Sequence[str]) -> list[Breakdown]:
    labels = run.rows.filter("selected").select(*keys, key=pl.col("row_id").hash())
    return [Breakdown(values, scores.estimate) for values, scores in run.scores.split_by(labels.collect())]


def lengths(runs: Sequence[StoredRun], column: str) -> Lengths | None:
    """Returns None if any count of tokens is unknown."""
    rows = pl.concat(run.scored.select(pl.col(column).alias("tokens"), "correct") for run in runs).collect()
    if rows.is_empty() or rows["tokens"].has_nulls():
        return None
    groups = {"all": rows, "right": rows.filter("correct"), "wrong": rows.filter(~pl.col("correct"))}
    width = max(1, -(-rows.select(pl.col("tokens").max()).item() // _BINS))
    # Bins include their upper end, so outputs at the token limit share the last one.
    bins = rows.group_by(bin=(pl.col("tokens") - 1).clip(0) // width).agg(
        right=pl.col("correct").sum(), size=pl.len()
    )
    counts = {index: (right, size - right) for index, right, size in bins.rows()}
    return Lengths(
        {
            name: {label: group["tokens"].quantile(q, "linear") for label, q in QUANTILES.items()}
            for name, group in groups.items()
        },
        [Bin((index + 1) * width, *counts.get(index, (0, 0))) for index in range(max(counts) + 1)],
    )


def verify_methods(run: StoredRun) -> list[VerifyCount]:
    verified = run.scored.filter(pl.col("verify_method").is_not_null())
    counts = verified.group_by("verify_method").agg(pl.len(), pl.col("correct").sum())
    return [
        VerifyCount(*row) for row in counts.sort(-pl.col("len").cast(int), "verify_method").collect().rows()
    ]


def unsupported(run: StoredRun) -> list[UnjudgedAnswer]:
    rows = run.scored.filter(error_category="unsupported_expression").head(_UNSUPPORTED_LISTED)
    return [
        UnjudgedAnswer(*row)
        for row in rows.select("row_id", "extracted_answer", "verify_detail").collect().rows()
    ]
