"""Breakdowns of a run that read no output text, and so stay quick on any number of rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from evaluator.analysis.copies import effective_size
from evaluator.analysis.intervals import accuracy_figures

QUANTILES = {"min": 0.0, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "max": 1.0}
_BINS = 8
_UNSUPPORTED_LISTED = 1000


def accuracy_by(selected: pl.LazyFrame, keys: Sequence[str]) -> list[dict[str, Any]]:
    groups = selected.group_by(keys).agg(pl.len(), pl.col("correct").sum(), effective_size())
    return [
        dict(zip(keys, labels, strict=True)) | {"problems": rows} | accuracy_figures(correct, rows, size)
        for *labels, rows, correct, size in groups.sort(keys, nulls_last=True).collect().iter_rows()
    ]


def lengths(selected: pl.LazyFrame, column: str) -> dict[str, Any] | None:
    """Quantiles and a histogram of a token count, for right and wrong answers. None if any is unknown."""
    rows = selected.select(pl.col(column).alias("tokens"), "correct").collect()
    if rows.is_empty() or rows["tokens"].has_nulls():
        return None
    groups = {"all": rows, "right": rows.filter("correct"), "wrong": rows.filter(~pl.col("correct"))}
    width = max(1, -(-rows.select(pl.col("tokens").max()).item() // _BINS))
    # Bins include their upper end, so outputs at the token limit share the last one.
    bins = rows.group_by(bin=(pl.col("tokens") - 1).clip(0) // width).agg(
        right=pl.col("correct").sum(), size=pl.len()
    )
    counts = {index: (right, size - right) for index, right, size in bins.rows()}
    return {
        "quantiles": {
            name: {label: group["tokens"].quantile(q, "linear") for label, q in QUANTILES.items()}
            for name, group in groups.items()
        },
        "histogram": [
            {"up_to": (index + 1) * width}
            | dict(zip(("right", "wrong"), counts.get(index, (0, 0)), strict=True))
            for index in range(max(counts) + 1)
        ],
    }


def verify_methods(selected: pl.LazyFrame) -> list[dict[str, Any]]:
    verified = selected.filter(pl.col("verify_method").is_not_null())
    counts = verified.group_by(method="verify_method").agg(problems=pl.len(), correct=pl.col("correct").sum())
    return counts.sort("problems", "method", descending=[True, False]).collect().to_dicts()


def unsupported(selected: pl.LazyFrame) -> list[dict[str, Any]]:
    rows = selected.filter(pl.col("error_category") == "unsupported_expression")
    return (
        rows.select("row_id", "extracted_answer", "verify_detail")
        .head(_UNSUPPORTED_LISTED)
        .collect()
        .to_dicts()
    )


def cost(summary: Mapping[str, Any]) -> dict[str, Any]:
    counts = summary["input_tokens"], summary["output_tokens"]
    total = None if None in counts else sum(counts)
    per_correct = total / summary["correct"] if total is not None and summary["correct"] else None
    return {"total_tokens": total, "tokens_per_correct": per_correct}


def per_answer(summary: Mapping[str, Any], key: str) -> float | None:
    """Returns the tokens that one answer took: one sample's, or all of a problem's under a method that selects."""
    answers = summary["samples" if summary["strategy"] == "single" else "problems"]
    return None if summary[key] is None else summary[key] / answers
