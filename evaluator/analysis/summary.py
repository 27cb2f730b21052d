"""The summary of one run."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from math import comb
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import polars as pl

from evaluator.analysis.json_form import inline, optional
from evaluator.analysis.statistics.parts import chance_of_one
from evaluator.analysis.statistics.scores import Estimate, Interval, Scores
from evaluator.analysis.stored_run import TOTAL_TOKENS, StoredRun
from evaluator.scoring.categories import (
    ERROR_CATEGORIES,
    EXTRACTION_METHODS,
    FAILURES,
    FORMAT_STATUSES,
    THINKING_STATUSES,
)
from evaluator.scoring.extraction.loops import looping_share
from evaluator.scoring.judging.judge import judge
from evaluator.scoring.score import OVERRIDE
from evaluator.scoring.selection import METHODS, Method
from evaluator.store.ledger import SealedSet, sealed_sets

_FROM_RECORD = (
    *("contract", "origin", "model_id", "model_revision", "split", "checkpoint_step", "strategy"),
    *("determinism", "generation_hash", "data_hash", "scoring_hash", "outputs_digest"),
)
_LOOPS_SAMPLED = 200
_IS_UNREAD = (pl.col("reference") == "") | pl.col("verify_detail").str.starts_with("reference:")
# Counts the problems that an answer lost because their reference could not be read.
UNREADABLE_REFERENCES = pl.col("row_id").filter(_IS_UNREAD).n_unique()


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Token totals count every row, and the other counts the scored ones. docs/commands.md has each key."""

    run: Path
    contract: str
    origin: str
    model_id: str | None
    model_revision: str | None
    weights: str | None = optional()  # the name of model.weights
    split: str | None
    checkpoint_step: int | None
    strategy: str
    scorer: str | None = optional()
    sealed_sets: list[SealedSet]
    scoring: dict[str, Any]  # the keys that are not at their default
    dropped_rows: int
    unreadable_references: int
    partial: bool
    planned_problems: int
    stopped_at: int | None = optional()  # by a race
    raced_problems: int | None = optional()  # all that the race planned
    determinism: str | None
    extended_from: str | None = optional()
    kept_tokens: int | None = optional()
    may_differ_from_cold_run: bool | None = optional()
    served_model: str | None = optional()
    keys_not_applied: list[str] | None = optional()
    blocked_rows: list[str] | None = optional()
    blocked: int | None = optional()
    empty_outputs: int | None = optional()
    score: Estimate = inline(Estimate)
    corrected: int | None = optional()  # the answers whose verdict a reviewer changed
    accuracy_without_verdicts: float | None = optional()
    samples: int
    calls: int
    context_full: int
    strict_format_valid: int
    last_boxed_extractions: int
    truncated: int | None
    error_categories: dict[str, int]
    failures: dict[str, int]
    format_statuses: dict[str, int]
    thinking_statuses: dict[str, int] | None
    thinking_tokens: int | None
    reply_tokens: int | None
    extraction_methods: dict[str, int]
    correct_by_extraction: dict[str, int]
    input_tokens: int | None
    output_tokens: int | None
    loop_tokens: int | None = optional()  # an estimate, and only if they are over a quarter
    scorer_tokens: int | None = optional()
    total_tokens: int | None
    tokens_per_correct: float | None
    output_tokens_mean: float | None
    output_tokens_median: float | None
    pass_at_k: dict[int, float] | None = optional()
    pass_all_k: dict[int, float] | None = optional()
    sample_accuracy_sd: float | None = optional()
    sample_accuracy: float | None = optional()
    sample_accuracy_ci95: Interval | None = optional()
    generate_seconds: float | None
    output_tokens_per_second: float | None
    generation_hash: str | None
    data_hash: str
    scoring_hash: str
    outputs_digest: str | None

    @property
    def method(self) -> Method:
        return METHODS[self.strategy]

    @property
    def name(self) -> str:
        return self.contract + ("" if self.checkpoint_step is None else f"@{self.checkpoint_step}")

    def per_answer(self, count: int | None) -> float | None:
        """Under a method that selects, an answer costs the tokens of all of its problem's calls."""
        return None if count is None else count / self.score.scored


def summarise(run: StoredRun) -> Summary:
    record, score = run.record, run.scores.estimate
    with run.folder.reading():
        counts = run.scored.select(**_answer_counts()).collect().row(0, named=True)
        counts |= run.rows.select(**_call_counts()).collect().row(0, named=True)
        counts |= _corrections(run) if run.corrections else {}
        if record.device == "server":
            counts |= run.scored.select(**_served_counts()).collect().row(0, named=True)
            counts |= record.pick("served_model", "keys_not_applied")
        counts["loop_tokens"] = _loop_tokens(run, counts["output_tokens"])
        if counts["samples"] > score.problems and len(run.members) == 1:
            samples = run.samples
            counts |= {
                "pass_at_k": pass_at_k(samples),
                "pass_all_k": pass_all_k(samples),
                "sample_accuracy_sd": _spread_over_samples(run),
                "sample_accuracy": samples.accuracy,
                "sample_accuracy_ci95": samples.estimate.accuracy_ci95,
            }
    if record.extended_from or record.may_differ_from_cold_run:
        counts |= record.pick("extended_from", "kept_tokens", "may_differ_from_cold_run")
    if record.raced and record.is_stopped:
        counts |= {"stopped_at": record.raced.stopped_at, "raced_problems": record.raced.looks[-1]}
    is_partial, strategy = run.is_partial, run.contract.get("strategy", {})
    seconds = None if is_partial else record.timings.get("generate_seconds")
    total, new_tokens = counts["total_tokens"], (counts["output_tokens"] or 0) - record.kept_tokens
    return Summary(
        run=run.folder.path,
        **record.pick(*_FROM_RECORD),
        weights=Path(run.contract.get("model", {}).get("weights") or "").name or None,
        sealed_sets=sealed_sets(run.folder.path.absolute().parent, record),
        scorer=strategy.get("reward_model") or strategy.get("scorer"),
        scoring=run.changed_scoring,
        dropped_rows=len(record.dropped_rows),
        partial=is_partial,
        planned_problems=record.problems,
        score=score,
        **counts,
        tokens_per_correct=total / score.correct if total is not None and score.correct else None,
        generate_seconds=seconds,
        output_tokens_per_second=new_tokens / seconds if seconds and new_tokens > 0 else None,
    )


def pass_at_k(samples: Scores) -> dict[int, float]:
    return _over_k(samples, chance_of_one)


def pass_all_k(samples: Scores) -> dict[int, float]:
    """The chance that all of k samples are right: pass^k of Yao et al. (2024)."""
    return _over_k(samples, lambda n, right, k: comb(right, k) / comb(n, k))


def _over_k(samples: Scores, chance: Callable[[int, int, int], float]) -> dict[int, float]:
    """Returns the problems' mean for each k, up to the fewest samples that any has."""
    tallies = sorted(samples.problems.group_by("answers", "right").len().rows())
    return {1: samples.accuracy} | {
        k: sum(count * chance(n, right, k) for n, right, count in tallies) / samples.problems.height
        for k in range(2, tallies[0][0] + 1)
    }


def _spread_over_samples(run: StoredRun) -> float | None:
    """Takes each sample number that all problems have as one run, and returns the deviation of their accuracies."""
    runs = run.rows.group_by("sample").agg(pl.col("correct").mean(), pl.len())
    whole = runs.filter(pl.col("len") == run.scores.problems.height).collect()["correct"]
    return stdev(whole) if len(whole) > 1 else None


def _loop_tokens(run: StoredRun, total: int | None) -> int | None:
    """Estimates what the loop rule would have saved, from the first outputs that reached the limit."""
    if not total or not run.can_be_cut or "loop" in run.contract["generation"].get("stop_after", ()):
        return None
    is_cut = pl.col("finish_reason") == "length"
    if 4 * (cut := run.rows.filter(is_cut).select(pl.col("output_tokens").sum()).collect().item()) <= total:
        return None
    outputs = islice(
        (text for batch in run.batches(["output"], is_cut) for text in batch["output"]), _LOOPS_SAMPLED
    )
    saved = round(cut * fmean(looping_share(text) for text in outputs))
    return saved if 4 * saved > total else None


def known_sum(values: pl.Expr) -> pl.Expr:
    return _if_known(values, values.sum())


def _corrections(run: StoredRun) -> dict[str, Any]:
    columns = "row_id", "reference", "extracted_answer", "problem"
    rows, rules = run.scored.filter(verify_method=OVERRIDE).select(columns).collect(), run.rules
    own = [
        bool(judge(reference, answer, problem, rules.tolerance, rules.generous))
        for _, reference, answer, problem in rows.unique(maintain_order=True).rows()
    ]
    verdicts = rows.unique(maintain_order=True).select(
        "row_id", "extracted_answer", correct=pl.Series(own, dtype=pl.Boolean)
    )
    return {"corrected": rows.height, "accuracy_without_verdicts": run.score_with(verdicts).accuracy}


def _served_counts() -> dict[str, Any]:
    is_blocked = pl.col("finish_reason") == "content_filter"
    return {
        "blocked": is_blocked.sum(),
        "blocked_rows": pl.col("row_id").filter(is_blocked).unique(maintain_order=True).implode(),
        "empty_outputs": ((pl.col("output") == "") & ~is_blocked).sum(),
    }


def _call_counts() -> dict[str, Any]:
    inputs, outputs = pl.col("input_tokens"), pl.col("output_tokens")
    return {
        "samples": (pl.col("role") == "answer").sum(),
        "calls": pl.len(),
        "input_tokens": known_sum(inputs),
        "output_tokens": known_sum(outputs),
        "total_tokens": known_sum(TOTAL_TOKENS),
        "scorer_tokens": known_sum(pl.col("scorer_tokens")),
    }


def _answer_counts() -> dict[str, Any]:
    method, lengths, thinking = (
        pl.col("extraction_method"),
        pl.col("output_tokens"),
        pl.col("thinking_tokens"),
    )
    return {
        "unreadable_references": UNREADABLE_REFERENCES,
        "context_full": (pl.col("refinement_end") == "context_full").sum(),
        "strict_format_valid": pl.col("strict_format_valid").sum(),
        "last_boxed_extractions": (method == "last_boxed").sum(),
        "truncated": known_sum(pl.col("finish_reason") == "length"),
        "error_categories": _counts("error_category", ERROR_CATEGORIES),
        "failures": _counts("failure", FAILURES),
        "format_statuses": _counts("format_status", FORMAT_STATUSES),
        "thinking_statuses": _if_known(
            pl.col("thinking_status"), _counts("thinking_status", THINKING_STATUSES)
        ),
        "thinking_tokens": known_sum(thinking),
        "reply_tokens": known_sum(lengths - thinking),
        "extraction_methods": _counts("extraction_method", EXTRACTION_METHODS),
        "correct_by_extraction": pl.struct(
            (pl.col("correct") & (method == name)).sum().alias(name) for name in EXTRACTION_METHODS
        ),
        "output_tokens_mean": _if_known(lengths, lengths.mean()),
        "output_tokens_median": _if_known(lengths, lengths.median()),
    }


def _counts(column: str, values: tuple[str, ...]) -> pl.Expr:
    return pl.struct((pl.col(column) == value).sum().alias(value) for value in values)


def _if_known(values: pl.Expr, figure: pl.Expr) -> pl.Expr:
    """polars skips nulls, which would pass off a part as the whole."""
    return pl.when(values.null_count() == 0).then(figure)
