"""The summary of one run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import comb
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypeVar

import polars as pl

from evaluator.analysis.cells import Contender
from evaluator.analysis.json_form import inline, optional
from evaluator.analysis.statistics.parts import chance_of_one
from evaluator.analysis.statistics.scores import Estimate, Interval, Scores
from evaluator.analysis.stored_run import TOTAL_TOKENS, StoredRun, with_step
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
from evaluator.scoring.selection import METHODS, SINGLE, Method
from evaluator.store.ledger import SealedSet, sealed_sets

_FROM_RECORD = (
    *("contract", "origin", "model_id", "model_revision", "split", "checkpoint_step", "strategy"),
    *("determinism", "generation_hash", "data_hash", "scoring_hash", "outputs_digest"),
)
_LOOPS_SAMPLED = 200
T = TypeVar("T")
_IS_UNREAD = (pl.col("reference") == "") | pl.col("verify_detail").str.starts_with("reference:")
# Counts the problems that an answer lost because their reference could not be read.
UNREADABLE_REFERENCES = pl.col("row_id").filter(_IS_UNREAD).n_unique()


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Token totals count every row, and the other counts the scored ones. docs/commands.md has each key."""

    run: Path | None  # Of several runs, what they do not share is None.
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
    data_hash: str | None
    scoring_hash: str | None
    outputs_digest: str | None

    @property
    def method(self) -> Method:
        return METHODS[self.strategy]

    @property
    def name(self) -> str:
        return with_step(self.contract, self.checkpoint_step)

    def per_answer(self, count: int | None) -> float | None:
        """Returns a count of tokens for one answer.

        Under a method that selects, an answer costs the tokens of all of its problem's calls.
        """
        return None if count is None else count / self.score.scored


def summarise(run: StoredRun) -> Summary:
    record = run.record
    own: dict[str, Any] = {}
    with run.folder.reading():
        summary = _of_runs([run], run.scores.estimate)
        own["loop_tokens"] = _loop_tokens(run, summary.output_tokens)
        if run.corrections:
            own |= _corrections(run)
        if record.device == "server":
            own |= run.scored.select(**_served_counts()).collect().row(0, named=True)
            own |= record.pick("served_model", "keys_not_applied")
        if summary.samples > summary.score.problems:
            own |= _sample_figures(run)
    if record.extended_from or record.may_differ_from_cold_run:
        own |= record.pick("extended_from", "kept_tokens", "may_differ_from_cold_run")
    if record.raced and record.is_stopped:
        own |= {"stopped_at": record.raced.stopped_at, "raced_problems": record.raced.looks[-1]}
    if not summary.partial and (seconds := record.timings.get("generate_seconds")) is not None:
        new_tokens = (summary.output_tokens or 0) - record.kept_tokens
        own["generate_seconds"] = seconds
        own["output_tokens_per_second"] = new_tokens / seconds if seconds and new_tokens > 0 else None
    return replace(summary, **own)


def summarise_contender(contender: Contender) -> Summary:
    """Adds up the counts of all its runs."""
    summary = (
        summarise(contender.run) if contender.run else _of_runs(contender.runs, contender.scores.estimate)
    )
    recipe, _, step = contender.name.partition("@")
    return replace(summary, contract=recipe, checkpoint_step=int(step) if step.isdecimal() else None)


def sealed_sets_of(runs: Sequence[StoredRun]) -> list[SealedSet]:
    """Returns each sealed set once. Where the runs hold different numbers of its problems, it has no count."""
    holders = {each["content_sha256"]: run for run in runs for each in run.record.sealed_sets}
    found = {
        each.content_sha256: each
        for run in holders.values()
        for each in sealed_sets(run.folder.path.absolute().parent, run.record)
    }
    for held in (each for run in runs for each in run.record.sealed_sets):
        if held["problems"] != found[held["content_sha256"]].problems:
            found[held["content_sha256"]] = replace(found[held["content_sha256"]], problems=None)
    return list(found.values())


def _of_runs(runs: Sequence[StoredRun], score: Estimate) -> Summary:
    """Returns the figures that several runs have together, as one run has them alone."""
    scored = pl.concat((run.scored for run in runs), how="diagonal_relaxed")
    calls = pl.concat((run.rows for run in runs), how="diagonal_relaxed")
    counts = scored.select(**_answer_counts()).collect().row(0, named=True)
    counts |= calls.select(**_call_counts()).collect().row(0, named=True)
    facts: dict[str, Any] = {key: _shared(getattr(run.record, key) for run in runs) for key in _FROM_RECORD}
    facts["strategy"] = facts["strategy"] or SINGLE.name
    weights = _shared(run.contract.get("model", {}).get("weights") for run in runs)
    strategy = _shared(run.contract.get("strategy") for run in runs) or {}
    is_partial = any(run.is_partial for run in runs)
    total = counts["total_tokens"]
    return Summary(
        run=_shared(run.folder.path for run in runs),
        **facts,
        weights=Path(weights).name if weights else None,
        sealed_sets=sealed_sets_of(runs),
        scorer=strategy.get("reward_model") or strategy.get("scorer"),
        scoring=_shared(run.changed_scoring for run in runs) or {},
        dropped_rows=max(len(run.record.dropped_rows) for run in runs),
        partial=is_partial,
        planned_problems=runs[0].record.problems if len(runs) == 1 else score.problems,
        score=score,
        **counts,
        tokens_per_correct=total / score.correct if total is not None and score.correct else None,
        generate_seconds=None,
        output_tokens_per_second=None,
    )


def _shared(values: Iterable[T]) -> T | None:
    first, *others = values
    return first if all(other == first for other in others) else None


def _sample_figures(run: StoredRun) -> dict[str, Any]:
    samples = run.samples
    return {
        "pass_at_k": pass_at_k(samples),
        "pass_all_k": pass_all_k(samples),
        "sample_accuracy_sd": _spread_over_samples(run),
        "sample_accuracy": samples.accuracy,
        "sample_accuracy_ci95": samples.estimate.accuracy_ci95,
    }


def pass_at_k(samples: Scores) -> dict[int, float]:
    return _over_k(samples, chance_of_one)


def pass_all_k(samples: Scores) -> dict[int, float]:
    """Returns the chance that all of k samples are right: pass^k of Yao et al. (2024)."""
    return _over_k(samples, lambda n, right, k: comb(right, k) / comb(n, k))


def _over_k(samples: Scores, chance: Callable[[int, int, int], float]) -> dict[int, float]:
    """Returns the problems' mean for each k, up to the fewest samples that any has."""
    tallies = sorted(samples.problems.group_by("answers", "right").len().rows())
    fewest = min(answers for answers, _, _ in tallies)
    return {1: samples.accuracy} | {
        k: sum(count * chance(n, right, k) for n, right, count in tallies) / samples.problems.height
        for k in range(2, fewest + 1)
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
    rows = run.scored.filter(verify_method=OVERRIDE).select(columns).collect()
    rules = run.rules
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
    inputs = pl.col("input_tokens")
    outputs = pl.col("output_tokens")
    return {
        "samples": (pl.col("role") == "answer").sum(),
        "calls": pl.len(),
        "input_tokens": known_sum(inputs),
        "output_tokens": known_sum(outputs),
        "total_tokens": known_sum(TOTAL_TOKENS),
        "scorer_tokens": known_sum(pl.col("scorer_tokens")),
    }


def _answer_counts() -> dict[str, Any]:
    method = pl.col("extraction_method")
    lengths = pl.col("output_tokens")
    thinking = pl.col("thinking_tokens")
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
    """Returns the figure, or null if any value is null."""
    # polars skips nulls, which would pass off a part as the whole.
    return pl.when(values.null_count() == 0).then(figure)
