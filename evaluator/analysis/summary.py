"""The summary of one run."""

from typing import Any

import polars as pl

from evaluator.analysis.copies import PROBLEM, effective_size
from evaluator.analysis.intervals import accuracy_figures
from evaluator.analysis.samples import sample_figures
from evaluator.scoring.categories import (
    ERROR_CATEGORIES,
    EXTRACTION_METHODS,
    FORMAT_STATUSES,
    THINKING_STATUSES,
)
from evaluator.store.folder import RunFolder
from evaluator.store.ledger import sealed_sets

_SELECTED = pl.col("selected")
_NO_ACCURACY = {"correct": 0, "accuracy": None, "accuracy_ci95": None}


def summarise_run(folder: RunFolder, rows: pl.LazyFrame | None = None) -> dict[str, Any]:
    record = folder.read_record()
    with folder.reading():
        figures = summarise(folder.scan() if rows is None else rows)
    is_partial = not folder.is_complete or figures["problems"] < record.problems
    seconds = None if is_partial else record.timings.get("generate_seconds")
    return {
        "run": str(folder.path),
        **record.pick(
            "contract", "origin", "model_id", "model_revision", "split", "checkpoint_step", "strategy"
        ),
        "sealed_sets": sealed_sets(folder.path.absolute().parent, record),
        "dropped_rows": len(record.dropped_rows),
        "partial": is_partial,
        "planned_problems": record.problems,
        "determinism": record.determinism,
        **figures,
        "generate_seconds": seconds,
        "output_tokens_per_second": figures["output_tokens"] / seconds
        if seconds and figures["output_tokens"]
        else None,
        **record.hashes,
        "outputs_digest": record.outputs_digest,
    }


def summarise(rows: pl.LazyFrame) -> dict[str, Any]:
    """Token totals count every row. All other figures count each problem's selected row."""
    correct, method = pl.col("correct"), pl.col("extraction_method")
    lengths = pl.col("output_tokens").filter(_SELECTED)
    thinking = pl.col("thinking_tokens").filter(_SELECTED)
    figures = (
        rows.select(
            problems=_SELECTED.sum(),
            samples=(pl.col("role") == "answer").sum(),
            calls=pl.len(),
            context_full=_count(pl.col("refinement_end") == "context_full"),
            correct=_count(correct),
            strict_format_valid=_count(pl.col("strict_format_valid")),
            last_boxed_extractions=_count(method == "last_boxed"),
            truncated=_if_known(
                pl.col("finish_reason").filter(_SELECTED), _count(pl.col("finish_reason") == "length")
            ),
            error_categories=_counts("error_category", ERROR_CATEGORIES),
            format_statuses=_counts("format_status", FORMAT_STATUSES),
            thinking_statuses=_if_known(
                pl.col("thinking_status").filter(_SELECTED), _counts("thinking_status", THINKING_STATUSES)
            ),
            thinking_tokens=_if_known(thinking, thinking.sum()),
            reply_tokens=_if_known(lengths - thinking, (lengths - thinking).sum()),
            extraction_methods=_counts("extraction_method", EXTRACTION_METHODS),
            correct_by_extraction=pl.struct(
                _count(correct & (method == name)).alias(name) for name in EXTRACTION_METHODS
            ),
            input_tokens=_if_known(pl.col("input_tokens"), pl.col("input_tokens").sum()),
            output_tokens=_if_known(pl.col("output_tokens"), pl.col("output_tokens").sum()),
            output_tokens_mean=_if_known(lengths, lengths.mean()),
            output_tokens_median=_if_known(lengths, lengths.median()),
        )
        .collect()
        .row(0, named=True)
    )
    problems, right = figures.pop("problems"), figures.pop("correct")
    keys = rows.filter(_SELECTED).select(PROBLEM).collect()
    distinct, size = keys.select(pl.first().n_unique(), effective_size(pl.first())).row(0)
    return {
        "problems": problems,
        "distinct_problems": distinct,
        **(accuracy_figures(right, problems, size) if problems else _NO_ACCURACY),
        **figures,
        **(sample_figures(rows, figures["samples"]) if figures["samples"] > problems else {}),
    }


def _count(condition: pl.Expr) -> pl.Expr:
    return (condition & _SELECTED).sum()


def _counts(column: str, values: tuple[str, ...]) -> pl.Expr:
    return pl.struct(_count(pl.col(column) == value).alias(value) for value in values)


def _if_known(values: pl.Expr, figure: pl.Expr) -> pl.Expr:
    """polars skips nulls, which would pass off a part as the whole."""
    return pl.when(values.null_count() == 0).then(figure)
