"""`evaluator gate`: whether a run may follow its baseline, and what has changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.analysis.cells import Contender
from evaluator.analysis.comparing.pairing import DifferentProblems, pair_of
from evaluator.analysis.comparing.rule_changes import rule_changes
from evaluator.analysis.comparing.why import Part, parts_of
from evaluator.analysis.statistics.paired_test import paired_test
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise
from evaluator.errors import listed
from evaluator.scoring.judging.corrections import Corrections
from evaluator.store.ledger import SealedSet
from evaluator.store.verdicts import CALL
from evaluator.util.differences import differences

_ENGINE = ("tuning", "engine_settings")
_GUARANTEES = ("fixed_batches", "fixed_schedule", "batch_invariant")
_TESTED = {"accuracy": "correct", "strict_format": "strict_format_valid"}


@dataclass(frozen=True)
class Limits:
    min_accuracy: float | None = None
    max_token_increase: float | None = None
    max_slowdown: float | None = None


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool | None  # None if it does not apply
    detail: str


@dataclass(frozen=True)
class Changes:
    """The lists hold row ids, and the tables each key's old and new value."""

    outputs: list[str]
    contract: dict[str, list[Any]]
    scoring: dict[str, list[Any]]
    verdicts_on_same_outputs: list[str]
    environment: dict[str, list[Any]]


@dataclass(frozen=True)
class GateResult:
    run: Path
    baseline: Path
    contract: str
    passed: bool
    cause: str | None  # `why` in words, if a check failed
    why: list[Part] | None  # the parts of the difference in accuracy, as `compare` has them
    checks: list[Check]
    changes: Changes | None
    sealed_sets: list[SealedSet]


def gate(run: StoredRun, baseline: StoredRun, limits: Limits) -> GateResult:
    """Leaves `cause` empty, for `with_cause` to put into words."""
    unfinished = [
        f"{each.folder.path} is unfinished"
        + (": a race stopped it, and `extend` finishes it" if each.record.is_stopped else "")
        for each in (run, baseline)
        if each.is_partial or each.record.is_stopped
    ]
    if not unfinished:
        run, baseline = _with_corrections_of(baseline, run), _with_corrections_of(run, baseline)
    now = summarise(run)
    before = summarise(baseline)
    checks = [Check("complete", not unfinished, unfinished[0] if unfinished else "both runs are complete")]
    changes = why = None
    if not unfinished:
        try:
            why = parts_of(pair_of(Contender.of(baseline), Contender.of(run), common=False))
        except DifferentProblems as error:
            checks.append(Check("same_problems", False, error.finding))
        else:
            stored = baseline, run
            alike = baseline.rescored_like(baseline), run.rescored_like(baseline)
            changes = _changes(baseline, run)
            checks.append(Check("same_problems", True, f"{now.score.problems:,} problems"))
            checks += (_paired_check(name, stored, alike) for name in _TESTED)
            checks += [_determinism(baseline, run, changes), *_limits(before, now, limits)]
    passed = all(check.passed is not False for check in checks)
    return GateResult(
        run.folder.path, baseline.folder.path, now.name, passed, None, why, checks, changes, now.sealed_sets
    )


def _with_corrections_of(other: StoredRun, run: StoredRun) -> StoredRun:
    """Returns a run with the other run's corrected verdicts too."""
    # A verdict on an answer holds in both runs, or a review alone would make equal outputs differ.
    verdicts = {**other.corrections.verdicts, **run.corrections.verdicts}
    if len(verdicts) == len(run.corrections.verdicts):
        return run
    return run.rescored_like(replace(run, corrections=Corrections(verdicts)))


def _paired_check(name: str, stored: Sequence[StoredRun], alike: Sequence[StoredRun]) -> Check:
    """Checks that a figure is not really worse."""
    # As stored, and under one scoring: a kinder verifier must not hide a worse model.
    first, second = (_is_no_worse(name, pair) for pair in (stored, alike))
    if first == second:
        return first
    return Check(
        name, first.passed and second.passed, f"as stored, {first.detail}; scored alike, {second.detail}"
    )


def _is_no_worse(name: str, runs: Sequence[StoredRun]) -> Check:
    old, new = (run.tally(_TESTED[name]) for run in runs)
    rows = old.by_row().join(new.by_row(), on="row_id")
    rescued = (rows["score_right"] > rows["score"]).sum()
    regressed = (rows["score_right"] < rows["score"]).sum()
    test = paired_test(old, new)
    flips = f"{rescued:,} rescued, {regressed:,} regressed"
    detail = f"{old.accuracy:.1%} to {new.accuracy:.1%} ({flips}, p = {test.p_value:.3g})"
    return Check(name, test.verdict != "worse", detail)


def _changes(baseline: StoredRun, run: StoredRun) -> Changes:
    def calls(each: StoredRun) -> pl.LazyFrame:
        return each.rows.select(*CALL, pl.col("output").hash(), "error_category")

    joined = calls(baseline).join(calls(run), on=CALL, how="full", coalesce=True, maintain_order="left_right")
    is_same_text = pl.col("output").eq_missing(pl.col("output_right"))
    is_rescored = is_same_text & pl.col("error_category").ne_missing(pl.col("error_category_right"))
    said, judged = (
        joined.filter(condition)
        .select(pl.col("row_id").unique(maintain_order=True))
        .collect()["row_id"]
        .to_list()
        for condition in (~is_same_text, is_rescored)
    )

    def scoring(each: StoredRun) -> dict[str, Any]:
        return {"version": each.record.scoring_version, **each.contract["scoring"]}

    def environment(each: StoredRun) -> dict[str, Any]:
        return each.record.environment | each.record.pick(*_ENGINE)

    rules = {
        key: values
        for key, values in (rule_changes(baseline, run) or {}).items()
        if not key.startswith(("environment", "scoring", "may_differ"))
    }
    around = differences(environment(baseline), environment(run))
    return Changes(
        outputs=said,
        contract=rules,
        scoring=differences(scoring(baseline), scoring(run)),
        verdicts_on_same_outputs=judged,
        # Engine settings follow from the contract, so they are news only where that is the same.
        environment={
            key: values for key, values in around.items() if not (rules and key.startswith(_ENGINE))
        },
    )


def _determinism(baseline: StoredRun, run: StoredRun, changes: Changes) -> Check:
    hashes = "generation_hash", "data_hash"
    if any(each.record.determinism not in _GUARANTEES for each in (baseline, run)):
        return Check("determinism", None, "a run has no guarantee")
    if baseline.record.pick(*hashes) != run.record.pick(*hashes):
        return Check("determinism", None, "the contract differs")
    if changes.environment:
        return Check("determinism", None, "the environment differs")
    if any(each.record.may_differ_from_cold_run for each in (baseline, run)):
        return Check("determinism", None, "a run was grown in stages, and may differ from a cold one")
    if changes.outputs:
        why = f"the same hashes and environment gave other outputs: rows {listed(changes.outputs)}"
        return Check("determinism", False, why)
    return Check("determinism", True, "the outputs are the same")


def _limits(before: Summary, now: Summary, limits: Limits) -> Iterator[Check]:
    if (floor := limits.min_accuracy) is not None:
        detail = f"{now.score.measure} is {now.score.accuracy:.2%}, and the floor is {floor:.2%}"
        yield Check("min_accuracy", now.score.accuracy >= floor, detail)
    if (limit := limits.max_token_increase) is not None:
        yield _growth("max_token_increase", before.total_tokens, now.total_tokens, limit, "total tokens")
    if (limit := limits.max_slowdown) is not None:
        old, new = (
            each.output_tokens_per_second and 1 / each.output_tokens_per_second for each in (before, now)
        )
        yield _growth("max_slowdown", old, new, limit, "the time for a token")


def _growth(name: str, old: float | None, new: float | None, limit: float, what: str) -> Check:
    if not old or new is None:
        return Check(name, False, f"{what}: unknown, so the limit cannot be checked")
    return Check(
        name, (new - old) / old <= limit, f"{what}: {(new - old) / old:+.1%}, and the limit is {limit:+.1%}"
    )
