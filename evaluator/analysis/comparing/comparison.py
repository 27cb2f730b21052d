"""Holding runs against a baseline, problem by problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evaluator.analysis.comparing.pairing import RunPair, tests_of
from evaluator.analysis.comparing.power import PowerPlan, power_plan
from evaluator.analysis.comparing.rule_changes import rule_changes, things_changed
from evaluator.analysis.comparing.why import AtK, Part, over_k, parts_of
from evaluator.analysis.cost_curves import CostPoint, as_made, cost_curve, within_budget
from evaluator.analysis.json_form import inline, optional
from evaluator.analysis.outputs.budget import BudgetPoint, WithinBudgets
from evaluator.analysis.outputs.failures import failures_of
from evaluator.analysis.outputs.scan import scan
from evaluator.analysis.report import MOST_READ_UNASKED
from evaluator.analysis.statistics.paired_test import PairedTest, paired_test, with_holm
from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise
from evaluator.errors import InputError
from evaluator.scoring.categories import ERROR_CATEGORIES

DETECT = 2.0


@dataclass(frozen=True, kw_only=True)
class Side:
    summary: Summary = inline(Summary)
    runs: list[Path] | None = optional()  # where a side is a group
    accuracies: list[float] | None = optional()
    budget_curve: list[BudgetPoint] | None
    cost_curve: list[CostPoint] | None


@dataclass(frozen=True, kw_only=True)
class EqualBudget:
    """The costlier run, cut down to the other's tokens. There are no sides if it cannot be cut that far."""

    total_tokens: int
    dearer: str  # the costlier side: baseline or run
    cost_ratio: float | None  # of the two as they were run
    sides: dict[str, CostPoint] | None
    test: PairedTest | None = inline(PairedTest)


@dataclass(frozen=True)
class Move:
    from_: str
    to: str
    problems: float  # With several samples, a part of a problem can move.


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """docs/analysis.md has each key. A problem is rescued if its score rose, and regressed if it fell."""

    run: Path
    problems: int
    distinct_problems: int
    left_out: dict[str, int]
    both_correct: int
    both_wrong: int
    both_partly_correct: int
    rescued: int
    regressed: int
    test: PairedTest = inline(PairedTest)
    planned_problems: int | None = optional()  # of a race
    stopped_early: bool | None = optional()
    why: list[Part]
    pass_at_k: list[AtK] | None
    plan: PowerPlan | None  # only without a verdict
    sides: dict[str, Side]
    equal_budget: EqualBudget | None
    category_moves: list[Move]
    changes: dict[str, list[Any]] | None
    things_changed: list[str] | None
    rescued_rows: list[str]
    regressed_rows: list[str]


@dataclass(frozen=True)
class Comparisons:
    baseline: Path
    comparisons: list[Comparison]
    total_tokens: int | None = optional()  # of a race's runs
    tokens_saved: int | None = optional()


def compare(
    pairs: Sequence[RunPair], detect: float = DETECT, *, full: bool = False, brief: bool = False
) -> Comparisons:
    """The runs are one family for Holm's correction, and their tests at an equal budget another.

    A plan is for a difference of `detect` points. `full` and `brief` are as for a report.
    """
    if not 0 < detect <= 100:
        raise InputError(f"--detect is {detect}. Give a difference in points, such as 2.")
    tests, budgets = tests_of(pairs), list(map(_equal_budget, pairs))
    corrected = iter(with_holm([each.test for each in budgets if each and each.test]))
    for index, (pair, budget) in enumerate(zip(pairs, budgets, strict=True)):
        if budget and budget.test:
            test = next(corrected)
            if pair.race:  # It is made at a look that the scores chose.
                test = test.corrected_to(test.p_value * pair.race.rules.correction(pair.run.record.problems))
            budgets[index] = replace(budget, test=test)
    runs = {
        id(run): run for pair in pairs for run in (pair.baseline, pair.run)
    }  # Pairs may share their baseline.
    failures = {key: [failures_of(member) for member in run.members] for key, run in runs.items()}
    pooled = {
        key: found[0]
        if len(found) == 1
        else {name: Scores.of_seeds([each[name] for each in found]) for name in found[0]}
        for key, found in failures.items()
    }
    comparisons = []
    for pair, test, budget in zip(pairs, tests, budgets, strict=True):
        before, after = pooled[id(pair.baseline)], pooled[id(pair.run)]
        sides = {
            "baseline": _side(pair.baseline, pair.run, brief=brief),
            "run": _side(pair.run, pair.baseline, brief=brief),
        }
        can_plan = test.verdict == "not_enough_evidence" and test.test != "seeds"
        comparisons.append(
            Comparison(
                **_counts(pair),
                distinct_problems=min(side.summary.score.distinct_problems for side in sides.values()),
                test=test,
                why=parts_of(pair, before, after),
                pass_at_k=over_k(pair, len(pairs)),
                plan=power_plan(pair, detect / 100, len(pairs)) if can_plan else None,
                sides=sides,
                equal_budget=budget,
            )
        )
    return Comparisons(pairs[0].baseline.folder.path, comparisons)


def _counts(pair: RunPair) -> dict[str, Any]:
    rows = pair.baseline.scores.by_row().join(pair.run.scores.by_row(), on="row_id", maintain_order="left")
    was, now = pl.col("score"), pl.col("score_right")
    rescued, regressed = (rows.filter(change)["row_id"].to_list() for change in (now > was, now < was))
    tied = rows.filter(was == now)["score"]
    changes, planned = rule_changes(pair.baseline, pair.run), pair.race and pair.race.rules.looks[-1]
    return {
        "run": pair.run.folder.path,
        "problems": rows.height,
        "left_out": dict(zip(("baseline", "run"), pair.left_out, strict=True)),
        "both_correct": int((tied == 1).sum()),
        "both_wrong": int((tied == 0).sum()),
        "both_partly_correct": int(tied.is_between(0, 1, "none").sum()),
        "rescued": len(rescued),
        "regressed": len(regressed),
        "planned_problems": planned,
        "stopped_early": planned and rows.height < planned,
        "category_moves": _category_moves(pair),
        "changes": changes,
        "things_changed": None if changes is None else things_changed(changes),
        "rescued_rows": rescued,
        "regressed_rows": regressed,
    }


def _side(run: StoredRun, other: StoredRun, *, brief: bool) -> Side:
    """The budget curve ends at the smaller of the two token limits: the largest budget that both had."""
    summary, curve, has_group = summarise(run), None, len(run.members) + len(other.members) > 2
    limit = min(run.token_limit or 0, other.token_limit or 0)
    with run.folder.reading():
        if run.can_be_cut and limit and summary.score.scored <= MOST_READ_UNASKED and not brief:
            scan(run, [budgets := WithinBudgets.up_to(run, limit)])
            curve = budgets.curve()
        return Side(
            summary=summary,
            runs=[each.folder.path for each in run.members] if has_group else None,
            accuracies=[each.scores.accuracy for each in run.members] if has_group else None,
            budget_curve=curve,
            cost_curve=None if brief or has_group else cost_curve(run, curve),
        )


def _category_moves(pair: RunPair) -> list[Move]:
    """The shares that a problem's categories lost go to those that gained, in proportion."""
    shares = [(pl.col("error_category") == name).mean().alias(name) for name in ERROR_CATEGORIES]
    before, after = (
        run.scored.group_by("row_id").agg(shares).sort("row_id").drop("row_id").collect().to_numpy()
        for run in (pair.baseline, pair.run)
    )
    kept = np.minimum(before, after)
    lost, gained = before - kept, after - kept
    flows = np.diag(kept.sum(0)) + lost.T @ (gained / gained.sum(1, keepdims=True).clip(1e-12))
    moves = [
        Move(
            ERROR_CATEGORIES[source],
            ERROR_CATEGORIES[target],
            int(flow) if flow.is_integer() else float(flow),
        )
        for (source, target), flow in np.ndenumerate(flows.round(9))
        if flow
    ]
    return sorted(moves, key=lambda move: (-move.problems, move.from_, move.to))


def _equal_budget(pair: RunPair) -> EqualBudget | None:
    """Returns None if a cost is unknown, or a side is a group."""
    runs = {"baseline": pair.baseline, "run": pair.run}
    lacks_count = (pl.col("input_tokens") + pl.col("output_tokens")).has_nulls()
    if any(len(run.members) > 1 or run.rows.select(lacks_count).collect().item() for run in runs.values()):
        return None
    settings = {name: as_made(run) for name, run in runs.items()}
    costs = {name: setting.total_tokens or 0 for name, setting in settings.items()}
    budget, costlier = min(costs.values()), max(costs, key=costs.__getitem__)
    ratio = costs[costlier] / budget if budget else None
    if costs[costlier] > budget:
        if (cut := within_budget(runs[costlier], budget)) is None:
            return EqualBudget(total_tokens=budget, dearer=costlier, cost_ratio=ratio, sides=None, test=None)
        settings[costlier] = cut
    return EqualBudget(
        total_tokens=budget,
        dearer=costlier,
        cost_ratio=ratio,
        sides={name: setting.point for name, setting in settings.items()},
        test=paired_test(settings["baseline"].scores, settings["run"].scores),
    )
