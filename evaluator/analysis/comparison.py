"""Holding runs against a baseline, problem by problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import polars as pl

from evaluator.analysis import paired, tables
from evaluator.analysis.budget import budget_curve, budgets_up_to
from evaluator.analysis.copies import side_by_side, size_of
from evaluator.analysis.cost_curves import cost_curve, tokens_behind_answers, within_budget
from evaluator.analysis.samples import row_means
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import summarise
from evaluator.contract.hashes import without_paths
from evaluator.data.leakage.held_out import known_manifests, overlaps
from evaluator.data.problems import Problem
from evaluator.differences import differences
from evaluator.errors import InputError
from evaluator.store.ledger import sealed_sets

# Names and paths are not rules, and the problems are matched row by row.
_NOT_RULES = ("name", "format_version", "data")
_THINGS = {
    "environment": ("environment",),
    "model": ("model.id", "model.revision", "model.adapter"),
    "examples": ("prompt.shot", "prompt.examples"),
    "sampling": (
        "generation.do_sample",
        "generation.temperature",
        "generation.top_",
        "generation.min_p",
        "generation.samples",
    ),
    "strategy": ("strategy.",),
}


class DifferentProblems(InputError):
    """`finding` leaves out the remedy that only `compare` has."""

    def __init__(self, finding: str, can_share: bool = False) -> None:
        super().__init__(finding, can_share)
        self.finding = finding if can_share else f"{finding} Run both on the same problems."
        self._can_share = can_share

    def __str__(self) -> str:
        return f"{self.finding} Pass --common to compare only those." if self._can_share else self.finding


@dataclass(frozen=True)
class RunPair:
    """Two runs, cut down to the problems that they share."""

    baseline: StoredRun
    run: StoredRun
    left_out: tuple[int, int]


def require_distinct(runs: Sequence[StoredRun]) -> None:
    for first, second in combinations(runs, 2):
        if first.record.run_id == second.record.run_id:
            raise InputError(
                f"the run {first.record.run_id} is given twice, and a name stands for its newest run. "
                "Give different runs: `evaluator runs` lists their folders."
            )


def pair_up(baseline: StoredRun, runs: Sequence[StoredRun], *, common: bool, rescore: bool) -> list[RunPair]:
    unlike = [run for run in runs if run.record.scoring_hash != baseline.record.scoring_hash]
    if unlike and not rescore:
        raise InputError(
            f"{unlike[0].folder.path} was scored under other rules than {baseline.folder.path}. "
            "Pass --rescore to score all of them under the baseline's."
        )
    if rescore:
        baseline, runs = baseline.rescored_like(baseline), [run.rescored_like(baseline) for run in runs]
    return [pair_of(baseline, run, common=common) for run in runs]


def pair_of(baseline: StoredRun, run: StoredRun, *, common: bool) -> RunPair:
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
        return RunPair(baseline, run, left_out)
    if shared.is_empty() or not common:
        raise DifferentProblems(
            f"{baseline.folder.path} ({left.height:,} problems) and {run.folder.path} ({right.height:,}) are on "
            f"different problems, with {shared.height:,} in common.",
            can_share=not shared.is_empty(),
        )
    return RunPair(_cut_down(baseline, shared["row_id"]), _cut_down(run, shared["row_id"]), left_out)


def _cut_down(run: StoredRun, row_ids: pl.Series) -> StoredRun:
    """A record only counts its sealed problems, so those that are left are found again by their text."""
    run = replace(run, rows=run.rows.filter(pl.col("row_id").is_in(row_ids.implode())))
    sealed = []
    for each in run.record.sealed_sets:
        count: int | None = len(row_ids)
        if each["problems"] < run.record.problems:
            known = {m.content_sha256: m for m in known_manifests(run.folder.near())}.get(
                each["content_sha256"]
            )
            problems = [
                Problem(*row)
                for row in run.selected.select("row_id", "problem", "reference").collect().rows()
            ]
            count = sum(len(found.row_ids) for found in overlaps(problems, [known])) if known else None
        if count != 0:
            sealed.append(each | {"problems": count})
    return replace(run, record=run.record.model_copy(update={"sealed_sets": sealed}))


def compare(pairs: Sequence[RunPair]) -> dict[str, Any]:
    comparisons = list(map(_compare, pairs))
    paired.judge(comparisons)
    paired.judge(
        [
            each["equal_budget"]
            for each in comparisons
            if each["equal_budget"] and each["equal_budget"]["sides"]
        ]
    )
    return {"baseline": str(pairs[0].baseline.folder.path), "comparisons": comparisons}


def _compare(pair: RunPair) -> dict[str, Any]:
    joined = side_by_side(pair.baseline.selected, pair.run.selected, "correct", "error_category")
    was, now = pl.col("correct"), pl.col("correct_right")
    rescued, regressed = (joined.filter(change)["row_id"].to_list() for change in (~was & now, was & ~now))
    moves = joined.group_by(
        pl.col("error_category").alias("from"), pl.col("error_category_right").alias("to")
    ).len("problems")
    changes = rule_changes(pair.baseline, pair.run)
    sides = {"baseline": _side(pair.baseline, pair.run), "run": _side(pair.run, pair.baseline)}
    return {
        "run": str(pair.run.folder.path),
        "problems": joined.height,
        "distinct_problems": joined["problem_key"].n_unique(),
        "left_out": dict(zip(("baseline", "run"), pair.left_out, strict=True)),
        "both_correct": joined.filter(was & now).height,
        "both_wrong": joined.filter(~was & ~now).height,
        "rescued": len(rescued),
        "regressed": len(regressed),
        **paired.paired_test(joined),
        "sides": sides,
        "sample_means": _sample_means(pair, sides),
        "equal_budget": _equal_budget(pair, sides, joined),
        "category_moves": moves.sort("problems", "from", "to", descending=[True, False, False]).to_dicts(),
        "changes": changes,
        "things_changed": None if changes is None else _things(changes),
        "rescued_rows": rescued,
        "regressed_rows": regressed,
    }


def _side(run: StoredRun, other: StoredRun) -> dict[str, Any]:
    """The budget curve ends at the smaller of the two token limits: the largest budget that both had."""
    curve = None
    with run.folder.reading():
        summary = summarise(run.rows)
        if run.can_be_cut and run.token_limit and other.token_limit:
            budgets = budgets_up_to(min(run.token_limit, other.token_limit))
            curve = budget_curve(run, budgets)
        curves = {"budget_curve": curve, "cost_curve": cost_curve(run, curve)}
    about = {"contract": run.record.contract, "strategy": run.strategy}
    sealed = sealed_sets(run.folder.path.absolute().parent, run.record)
    return {**about, "sealed_sets": sealed, **summary, **tables.cost(summary), **curves}


def _sample_means(pair: RunPair, sides: Mapping[str, Any]) -> dict[str, Any] | None:
    """Sample 0 alone throws most of the evidence away, where nothing selects among the samples."""
    if any(side["strategy"] != "single" for side in sides.values()) or all(
        side["samples"] == side["problems"] for side in sides.values()
    ):
        return None
    means = side_by_side(row_means(pair.baseline.rows), row_means(pair.run.rows), "mean")
    changes = means.group_by("problem_key", maintain_order=True).agg(
        change=(pl.col("mean_right") - pl.col("mean")).mean()
    )
    return paired.paired_means(changes["change"].to_list())


def _equal_budget(pair: RunPair, sides: Mapping[str, Any], joined: pl.DataFrame) -> dict[str, Any] | None:
    """The dearer run is cut down to what the cheaper one spent. None if a cost is unknown."""
    if any(side["total_tokens"] is None for side in sides.values()):
        return None
    runs = {"baseline": pair.baseline, "run": pair.run}
    totals = {name: tokens_behind_answers(run) for name, run in runs.items()}
    budget = min(totals.values())
    dearer = max(totals, key=totals.__getitem__)
    columns = {"baseline": "correct", "run": "correct_right"}
    cut: dict[str, Any] = {
        name: {"total_tokens": total, "key": None, "value": None} for name, total in totals.items()
    }
    for name, side in sides.items():
        if totals[name] < side["total_tokens"]:
            cut[name] |= {"key": "samples", "value": 1}
    if totals[dearer] > budget:
        setting = within_budget(runs[dearer], budget)
        if setting is None:
            return {"total_tokens": budget, "dearer": dearer, "sides": None}
        cut[dearer] = setting.describe(size_of(runs[dearer].selected))
        joined = joined.with_columns(pl.col("row_id").replace_strict(setting.verdicts).alias(columns[dearer]))
    test = paired.paired_test(joined)
    return {
        "total_tokens": budget,
        "dearer": dearer,
        "sides": {name: cut[name] | {"accuracy": joined[columns[name]].mean()} for name in runs},
        **{key: test[key] for key in ("difference", "p_value")},
    }


def rule_changes(baseline: StoredRun, run: StoredRun) -> dict[str, list[Any]] | None:
    """None if a run was imported, since nothing is known of how it was made."""

    def rules(each: StoredRun) -> dict[str, Any]:
        contract = without_paths(
            {table: keys for table, keys in each.contract.items() if table not in _NOT_RULES}
        )
        contract["model"].setdefault("id", "a folder")
        contract["prompt"]["examples"] = each.record.examples["row_ids"] or None
        return contract | {"environment": each.record.environment}

    if any(each.record.generation_hash is None for each in (baseline, run)):
        return None
    return differences(rules(baseline), rules(run))


def _things(changes: Mapping[str, list[Any]]) -> list[str]:
    """Keys that only make sense together are one thing, and another engine brings its own library."""
    things = (
        next((thing for thing, keys in _THINGS.items() if key.startswith(keys)), key)
        for key in changes
        if not ("generation.engine" in changes and key.startswith("environment.versions.vllm"))
        and not (key.startswith("environment.versions.peft") and None in changes[key])
        and not (key == "prompt.template" and "prompt.shots" in changes)
    )
    found = list(dict.fromkeys(things))
    # A method that chooses among samples cannot be had without them.
    is_implied = "strategy.kind" in changes and "generation.do_sample" in changes
    return [thing for thing in found if not (thing == "sampling" and is_implied)]
