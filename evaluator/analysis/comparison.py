"""Holding runs against a baseline, problem by problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from evaluator.analysis import paired, tables
from evaluator.analysis.budget import budget_curve, budgets_up_to
from evaluator.analysis.loaded import LoadedRun
from evaluator.analysis.summary import summarise
from evaluator.differences import differences
from evaluator.errors import InputError

# Names and paths are not rules, and the problems are matched row by row.
_NOT_RULES = ("name", "format_version", "data")


@dataclass(frozen=True)
class Pair:
    """Two runs, cut down to the problems that they share."""

    baseline: LoadedRun
    run: LoadedRun
    left_out: tuple[int, int]


def pair_up(baseline: LoadedRun, runs: Sequence[LoadedRun], *, common: bool, rescore: bool) -> list[Pair]:
    for each in (baseline, *runs):
        with each.folder.reading():
            each.rows.collect_schema()
    unlike = [run for run in runs if run.record["scoring_hash"] != baseline.record["scoring_hash"]]
    if unlike and not rescore:
        raise InputError(
            f"{unlike[0].folder.path} was scored under other rules than {baseline.folder.path}. "
            "Pass --rescore to score all of them under the baseline's."
        )
    if rescore:
        baseline, runs = baseline.rescored_like(baseline), [run.rescored_like(baseline) for run in runs]
    return [_pair(baseline, run, common) for run in runs]


def _pair(baseline: LoadedRun, run: LoadedRun, common: bool) -> Pair:
    keys = ["row_id", "reference", "problem_sha256"]
    with baseline.folder.reading():
        left = baseline.selected.select(keys).collect()
    with run.folder.reading():
        right = run.selected.select(keys).collect()
    # Ids repeat across data sets, so the text must match too, wherever both runs have it.
    same_text = (pl.col("problem_sha256") == pl.col("problem_sha256_right")).fill_null(True)
    shared = left.join(right, on=keys[:2]).filter(same_text).select("row_id")
    left_out = left.height - shared.height, right.height - shared.height
    if not any(left_out):
        return Pair(baseline, run, left_out)
    if shared.is_empty() or not common:
        remedy = "Pass --common to compare only those." if shared.height else "Run both on the same problems."
        raise InputError(
            f"{baseline.folder.path} ({left.height:,} problems) and {run.folder.path} ({right.height:,}) are on "
            f"different problems, with {shared.height:,} in common. {remedy}"
        )
    first, second = (
        replace(each, rows=each.rows.join(shared.lazy(), on="row_id", how="semi", maintain_order="left"))
        for each in (baseline, run)
    )
    return Pair(first, second, left_out)


def compare(pairs: Sequence[Pair]) -> dict[str, Any]:
    comparisons = [_compare(pair) for pair in pairs]
    for comparison, adjusted in zip(
        comparisons, paired.holm([each["p_value"] for each in comparisons]), strict=True
    ):
        direction = "better" if comparison["difference"] > 0 else "worse"
        comparison |= {
            "p_value_holm": adjusted,
            "verdict": direction if adjusted < paired.ALPHA else "not_enough_evidence",
        }
    return {"baseline": str(pairs[0].baseline.folder.path), "comparisons": comparisons}


def _compare(pair: Pair) -> dict[str, Any]:
    columns = ["row_id", "correct", "error_category"]
    rows = pair.baseline.selected.select(columns).join(
        pair.run.selected.select(columns), on="row_id", maintain_order="left"
    )
    joined = rows.collect()
    was, now = pl.col("correct"), pl.col("correct_right")
    rescued, regressed = (joined.filter(change)["row_id"].to_list() for change in (~was & now, was & ~now))
    moves = joined.group_by(
        pl.col("error_category").alias("from"), pl.col("error_category_right").alias("to")
    ).len("problems")
    changes = _changes(pair.baseline, pair.run)
    return {
        "run": str(pair.run.folder.path),
        "problems": joined.height,
        "left_out": dict(zip(("baseline", "run"), pair.left_out, strict=True)),
        "both_correct": joined.filter(was & now).height,
        "both_wrong": joined.filter(~was & ~now).height,
        "rescued": len(rescued),
        "regressed": len(regressed),
        "difference": (len(rescued) - len(regressed)) / joined.height,
        "difference_ci95": list(paired.tango_interval(len(rescued), len(regressed), joined.height)),
        "p_value": paired.mcnemar_exact(len(rescued), len(regressed)),
        "detectable_difference": paired.detectable_difference(len(rescued) + len(regressed), joined.height),
        "sides": {"baseline": _side(pair.baseline, pair.run), "run": _side(pair.run, pair.baseline)},
        "category_moves": moves.sort("problems", "from", "to", descending=[True, False, False]).to_dicts(),
        "changes": changes,
        "things_changed": None if changes is None else _things(changes),
        "rescued_rows": rescued,
        "regressed_rows": regressed,
    }


def _side(run: LoadedRun, other: LoadedRun) -> dict[str, Any]:
    """The budget curve ends at the smaller of the two token limits: the largest budget that both had."""
    curve = None
    with run.folder.reading():
        summary = summarise(run.rows)
        if run.token_limit and other.token_limit and run.has_current_scoring:
            budgets = budgets_up_to(min(run.token_limit, other.token_limit))
            curve = budget_curve(run.selected, budgets, fallback=run.fallback)
    return {"contract": run.record["contract"], **summary, **tables.cost(summary), "budget_curve": curve}


def _changes(baseline: LoadedRun, run: LoadedRun) -> dict[str, list[Any]] | None:
    """None if a run was imported, since nothing is known of how it was made."""

    def rules(each: LoadedRun) -> dict[str, Any]:
        contract = {table: keys for table, keys in each.contract.items() if table not in _NOT_RULES}
        return contract | {"environment": each.record["environment"]}

    if any(each.record["generation_hash"] is None for each in (baseline, run)):
        return None
    return differences(rules(baseline), rules(run))


def _things(changes: Mapping[str, object]) -> list[str]:
    """A model's id and revision are one thing, and another engine brings its own library."""
    things = (
        "environment"
        if key.startswith("environment")
        else "model"
        if key in ("model.id", "model.revision")
        else key
        for key in changes
        if not ("generation.engine" in changes and key.startswith("environment.versions.vllm"))
    )
    return list(dict.fromkeys(things))
