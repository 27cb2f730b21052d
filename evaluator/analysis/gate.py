"""`evaluator gate`: whether a run may follow its baseline, and what has changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from evaluator.analysis import paired, tables
from evaluator.analysis.comparison import DifferentProblems, pair_up, rule_changes
from evaluator.analysis.copies import side_by_side
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import summarise_run
from evaluator.differences import differences
from evaluator.errors import InputError, listed

_ENGINE = ("tuning", "engine_settings")
_GUARANTEES = ("fixed_batches", "fixed_schedule", "batch_invariant")
_TESTED = {"accuracy": "correct", "strict_format": "strict_format_valid"}

Check = tuple[str, bool | None, str]  # its name; passed, failed or not applicable; and why


@dataclass(frozen=True)
class Limits:
    min_accuracy: float | None = None
    max_token_increase: float | None = None
    max_slowdown: float | None = None


def gate(run: StoredRun, baseline: StoredRun, limits: Limits) -> dict[str, Any]:
    now, before = summarise_run(run.folder), summarise_run(baseline.folder)
    unfinished = [summary["run"] for summary in (now, before) if summary["partial"]]
    checks: list[Check] = [
        (
            "complete",
            not unfinished,
            f"{unfinished[0]} is unfinished" if unfinished else "both runs are complete",
        )
    ]
    changes = None
    if not unfinished:
        try:
            [pair] = pair_up(baseline, [run], common=False, rescore=True)
        except InputError as error:
            checks.append(
                (
                    "same_problems",
                    False,
                    error.finding if isinstance(error, DifferentProblems) else str(error),
                )
            )
        else:
            changes = _changes(baseline, run)
            checks.append(("same_problems", True, f"{now['problems']:,} problems"))
            checks += (_paired_check(name, baseline, run, pair.baseline, pair.run) for name in _TESTED)
            checks += [_determinism(baseline, run, changes), *_limits(before, now, limits)]
    return {
        "run": now["run"],
        "baseline": before["run"],
        "contract": now["contract"],
        "passed": all(passed is not False for _, passed, _ in checks),
        "checks": [dict(zip(("name", "passed", "detail"), check, strict=True)) for check in checks],
        "changes": changes,
        "sealed_sets": now["sealed_sets"],
    }


def _paired_check(name: str, *runs: StoredRun) -> Check:
    """As stored, and under one scoring: a kinder verifier must not hide a worse model."""
    stored, alike = _paired_test(_TESTED[name], *runs[:2]), _paired_test(_TESTED[name], *runs[2:])
    if stored == alike:
        return name, *stored
    return name, stored[0] and alike[0], f"as stored, {stored[1]}; scored alike, {alike[1]}"


def _paired_test(column: str, baseline: StoredRun, run: StoredRun) -> tuple[bool, str]:
    rows = side_by_side(baseline.selected, run.selected, column)
    was, now = pl.col(column), pl.col(f"{column}_right")
    counts = rows.select(was=was.mean(), now=now.mean(), gained=(now & ~was).sum(), lost=(was & ~now).sum())
    old, new, gained, lost = counts.row(0)
    p_value = paired.paired_test(rows, column)["p_value"]
    is_worse = lost > gained and p_value < paired.ALPHA
    return not is_worse, f"{old:.1%} to {new:.1%} ({gained:,} gained, {lost:,} lost, p = {p_value:.3g})"


def _changes(baseline: StoredRun, run: StoredRun) -> dict[str, Any]:
    def calls(each: StoredRun) -> pl.LazyFrame:
        return each.rows.select("row_id", "sample", "call_index", pl.col("output").hash(), "error_category")

    keys = ["row_id", "sample", "call_index"]
    joined = calls(baseline).join(calls(run), on=keys, how="full", coalesce=True, maintain_order="left_right")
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
        k: v
        for k, v in (rule_changes(baseline, run) or {}).items()
        if not k.startswith(("environment", "scoring"))
    }
    around = differences(environment(baseline), environment(run))
    return {
        "outputs": said,
        "contract": rules,
        "scoring": differences(scoring(baseline), scoring(run)),
        "verdicts_on_same_outputs": judged,
        # Engine settings follow from the contract, so they are news only where that is the same.
        "environment": {k: v for k, v in around.items() if not (rules and k.startswith(_ENGINE))},
    }


def _determinism(baseline: StoredRun, run: StoredRun, changes: dict[str, Any]) -> Check:
    if any(each.record.determinism not in _GUARANTEES for each in (baseline, run)):
        return "determinism", None, "a run has no guarantee"
    if (baseline.record.generation_hash, baseline.record.data_hash) != (
        run.record.generation_hash,
        run.record.data_hash,
    ):
        return "determinism", None, "the contract differs"
    if changes["environment"]:
        return "determinism", None, "the environment differs"
    if changes["outputs"]:
        return (
            "determinism",
            False,
            f"the same hashes and environment gave other outputs: rows {listed(changes['outputs'])}",
        )
    return "determinism", True, "the outputs are the same"


def _limits(before: dict[str, Any], now: dict[str, Any], limits: Limits) -> Iterator[Check]:
    if (floor := limits.min_accuracy) is not None:
        yield "min_accuracy", now["accuracy"] >= floor, f"{now['accuracy']:.2%}, and the floor is {floor:.2%}"
    if limits.max_token_increase is not None:
        old, new = (tables.cost(each)["total_tokens"] for each in (before, now))
        yield _growth("max_token_increase", old, new, limits.max_token_increase, "total tokens")
    if limits.max_slowdown is not None:
        old, new = (
            each["output_tokens_per_second"] and 1 / each["output_tokens_per_second"]
            for each in (before, now)
        )
        yield _growth("max_slowdown", old, new, limits.max_slowdown, "the time for a token")


def _growth(name: str, old: float | None, new: float | None, limit: float, what: str) -> Check:
    if not old or new is None:
        return name, False, f"{what}: unknown, so the limit cannot be checked"
    return (
        name,
        (new - old) / old <= limit,
        f"{what}: {(new - old) / old:+.1%}, and the limit is {limit:+.1%}",
    )
