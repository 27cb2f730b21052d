"""Holding runs against a baseline, problem by problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evaluator.analysis.cells import Contender
from evaluator.analysis.comparing.pairing import Pair, family_of, tests_of
from evaluator.analysis.comparing.power import PowerPlan, power_plan
from evaluator.analysis.comparing.rule_changes import rule_changes, things_changed
from evaluator.analysis.comparing.why import AtK, Part, as_count, over_k, parts_of
from evaluator.analysis.cost_curves import CostPoint, as_made, cost_curve, within_budget
from evaluator.analysis.json_form import inline, optional
from evaluator.analysis.outputs.budget import BudgetPoint, WithinBudgets
from evaluator.analysis.outputs.scan import scan
from evaluator.analysis.report import MOST_READ_UNASKED
from evaluator.analysis.statistics.paired_test import PairedTest, paired_test, with_holm
from evaluator.analysis.summary import Summary, summarise_contender
from evaluator.errors import InputError
from evaluator.scoring.categories import ERROR_CATEGORIES

DETECT = 2.0


@dataclass(frozen=True, kw_only=True)
class Side:
    summary: Summary = inline(Summary)
    runs: list[Path] | None = optional()  # where either side has several
    seeds: list[str] | None = optional()
    accuracies: list[float] | None = optional()  # of each seed, or of the one model
    budget_curve: list[BudgetPoint] | None
    cost_curve: list[CostPoint] | None


@dataclass(frozen=True)
class OnColumn:
    column: str
    problems: int
    baseline_accuracy: float
    run_accuracy: float
    test: PairedTest = inline(PairedTest)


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

    run: Path | None
    problems: int
    distinct_problems: int
    left_out: dict[str, int]
    both_correct: int
    both_wrong: int
    both_partly_correct: int
    rescued: int
    regressed: int
    test: PairedTest = inline(PairedTest)
    by_column: list[OnColumn] | None = optional()  # Beside it, the other keys are those of the average.
    steps_tested: int | None = optional()  # of a job, for all of which the test allows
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
    baseline: Path | None
    comparisons: list[Comparison]
    total_tokens: int | None = optional()  # of a race's runs
    tokens_saved: int | None = optional()


def compare(pairs: Sequence[Pair], detect: float | None = DETECT, *, brief: bool = False) -> Comparisons:
    """Tests each pair, and says why its sides differ.

    The pairs are one family for Holm's correction, as are their benchmarks, and their tests at an equal budget.
    A plan is for a difference of `detect` points, and there is none without. `brief` leaves out the slow curves.
    """
    if detect is not None and not 0 < detect <= 100:
        raise InputError(f"--detect is {detect}. Give a difference in points, such as 2.")
    family = len(family_of(pairs))
    comparisons = []
    for pair, test, by_column, budget in zip(
        pairs, tests_of(pairs), _by_column(pairs), _equal_budgets(pairs), strict=True
    ):
        sides = {
            "baseline": _side(pair.baseline, pair.run, brief=brief),
            "run": _side(pair.run, pair.baseline, brief=brief),
        }
        plan = None
        if detect and test.verdict == "not_enough_evidence" and pair.baseline.run and pair.run.run:
            plan = power_plan(pair.baseline.run, pair.run.run, detect / 100, family)
        comparisons.append(
            Comparison(
                **_counts(pair),
                distinct_problems=min(side.summary.score.distinct_problems for side in sides.values()),
                test=test,
                by_column=by_column,
                steps_tested=len(pair.other_steps) or None,
                why=parts_of(pair),
                pass_at_k=over_k(pair, test, family),
                plan=plan,
                sides=sides,
                equal_budget=budget,
            )
        )
    return Comparisons(comparisons[0].sides["baseline"].summary.run, comparisons)


def _by_column(pairs: Sequence[Pair]) -> list[list[OnColumn] | None]:
    columns = list(pairs[0].baseline.by_column)
    if len(columns) == 1:
        return [None] * len(pairs)
    cells = [pair.on(column) for pair in pairs for column in columns]
    found = [
        OnColumn(
            column,
            cell.run.scores.problems.height,
            cell.baseline.scores.accuracy,
            cell.run.scores.accuracy,
            test,
        )
        for column, cell, test in zip(columns * len(pairs), cells, tests_of(cells), strict=True)
    ]
    return [found[start : start + len(columns)] for start in range(0, len(found), len(columns))]


def problem_ids(contender: Contender) -> pl.Series:
    """Returns the id of each problem of its scores. On several benchmarks, that is `COLUMN/ID`."""
    if len(contender.cells) == 1:
        return contender.scores.problems["row_id"]
    return pl.concat(
        f"{column}/" + cell.scores.problems["row_id"] for column, cell in contender.by_column.items()
    )


def _counts(pair: Pair) -> dict[str, Any]:
    before, after = (
        side.scores.by_row().with_columns(row_id=problem_ids(side)) for side in (pair.baseline, pair.run)
    )
    rows = before.join(after, on="row_id", maintain_order="left")
    was, now = pl.col("score"), pl.col("score_right")
    rescued, regressed = (rows.filter(change)["row_id"].to_list() for change in (now > was, now < was))
    tied = rows.filter(was == now)["score"]
    changes = _changes(pair)
    planned = pair.race and pair.race.rules.looks[-1]
    return {
        "run": pair.run.run and pair.run.run.folder.path,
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


def _changes(pair: Pair) -> dict[str, list[Any]] | None:
    """Returns what differs in rules and environment. The seeds of a cell differ only in their weights."""
    changes: dict[str, list[Any]] = {}
    for before, after in zip(pair.baseline.cells, pair.run.cells, strict=True):
        if (found := rule_changes(before.runs[0], after.runs[0])) is None:
            return None
        changes = found | changes
    return changes


def _side(contender: Contender, other: Contender, *, brief: bool) -> Side:
    """Returns one side's summary and curves."""
    # The budget curve ends at the smaller of the two token limits: the largest budget that both had.
    summary = summarise_contender(contender)
    run = contender.run
    if run is None or other.run is None:
        return Side(
            summary=summary,
            runs=[each.folder.path for each in contender.runs],
            seeds=contender.cells[0].seeds or None,
            accuracies=[each.accuracy for each in contender.scores.seeds or [contender.scores]],
            budget_curve=None,
            cost_curve=None,
        )
    limit = min(run.token_limit or 0, other.run.token_limit or 0)
    curve = None
    with run.folder.reading():
        if run.can_be_cut and limit and summary.score.scored <= MOST_READ_UNASKED and not brief:
            scan(run, [budgets := WithinBudgets.up_to(run, limit)])
            curve = budgets.curve()
        return Side(summary=summary, budget_curve=curve, cost_curve=None if brief else cost_curve(run, curve))


def _category_shares(contender: Contender) -> NDArray[np.float64]:
    """Returns a row for each problem, with the share of its outputs in each error category."""
    shares = [(pl.col("error_category") == name).mean().alias(name) for name in ERROR_CATEGORIES]
    columns = (
        pl.concat(run.scored.select("row_id", "error_category") for run in cell.runs)
        .group_by("row_id")
        .agg(shares)
        .sort("row_id")
        for cell in contender.cells
    )
    return pl.concat(columns).drop("row_id").collect().to_numpy()


def _category_moves(pair: Pair) -> list[Move]:
    """Returns how many problems moved from each error category to each other."""
    # The shares that a problem's categories lost go to those that gained, in proportion.
    before, after = _category_shares(pair.baseline), _category_shares(pair.run)
    kept = np.minimum(before, after)
    lost, gained = before - kept, after - kept
    flows = np.diag(kept.sum(0)) + lost.T @ (gained / gained.sum(1, keepdims=True).clip(1e-12))
    moves = [
        Move(
            ERROR_CATEGORIES[source],
            ERROR_CATEGORIES[target],
            as_count(flow),
        )
        for (source, target), flow in np.ndenumerate(flows.round(9))
        if flow
    ]
    return sorted(moves, key=lambda move: (-move.problems, move.from_, move.to))


def _equal_budgets(pairs: Sequence[Pair]) -> list[EqualBudget | None]:
    budgets = list(map(_equal_budget, pairs))
    corrected = iter(with_holm([each.test for each in budgets if each and each.test]))
    for index, (pair, budget) in enumerate(zip(pairs, budgets, strict=True)):
        if budget and budget.test:
            test = next(corrected)
            if pair.race:  # It is made at a look that the scores chose.
                test = test.corrected_to(test.p_value * pair.looks)
            budgets[index] = replace(budget, test=test)
    return budgets


def _equal_budget(pair: Pair) -> EqualBudget | None:
    """Returns None if a cost is unknown, or a side has several runs."""
    if not (pair.baseline.run and pair.run.run):
        return None
    runs = {"baseline": pair.baseline.run, "run": pair.run.run}
    lacks_count = (pl.col("input_tokens") + pl.col("output_tokens")).has_nulls()
    if any(run.rows.select(lacks_count).collect().item() for run in runs.values()):
        return None
    settings = {name: as_made(run) for name, run in runs.items()}
    costs = {name: setting.total_tokens or 0 for name, setting in settings.items()}
    budget = min(costs.values())
    costlier = max(costs, key=costs.__getitem__)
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
