"""`evaluator race`: running contracts against a baseline until each verdict is known."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from math import lcm
from pathlib import Path

import polars as pl

from evaluator.analysis.comparison import Comparison, Comparisons, compare
from evaluator.analysis.paired_test import PairedTest
from evaluator.analysis.pairing import RunPair
from evaluator.analysis.scores import Scores
from evaluator.analysis.sequential import SequentialTest, look_points
from evaluator.analysis.stored_run import TOTAL_TOKENS, StoredRun
from evaluator.analysis.summary import known_sum
from evaluator.engines.interface import Engine
from evaluator.errors import InputError
from evaluator.report.layout import points
from evaluator.report.progress import TerminalProgress
from evaluator.runner.execute import RunOptions, claim_all, plans_of
from evaluator.runner.growing import GrowingRun, growing_runs
from evaluator.runner.plan import Plan

log = logging.getLogger(__name__)


def race(paths: Sequence[Path], options: RunOptions, engine: Engine) -> Comparisons:
    """The first contract, variant or checkpoint is the baseline."""
    plans = _plans(paths, options)
    batches = (plan.contract.generation.batch_size for plan in plans)
    test = SequentialTest(look_points(len(plans[0].problems), lcm(*batches)), len(plans) - 1)
    with engine.in_use(), claim_all(plans, options.out), ExitStack() as stack:
        baseline, *contestants = runs = growing_runs(plans, test.looks[0], options, engine, stack)
        # Taking turns with another engine would start both at every look.
        if not all(
            run.job.sampler.engine_key.shares_engine_with(baseline.job.sampler.engine_key)
            for run in _local(runs)
        ):
            baseline.grow(test.looks[-1], TerminalProgress())
        stops = [_until_verdict(baseline, contestant, test) for contestant in contestants]
        stored = [StoredRun.open(run.end(engine), run.job.plan.checkpoint_step) for run in runs]
    return _comparisons(plans[0], stored, stops, test)


def _plans(paths: Sequence[Path], options: RunOptions) -> list[Plan]:
    if options.overrides.get("data.order", "shuffled") != "shuffled":
        raise InputError(
            "--set data.order: a race needs shuffled order, or its first problems are no fair sample."
        )
    shuffled = replace(options, overrides={**options.overrides, "data.order": "shuffled"})
    first, *others = plans = [replace(plan, place=None) for plan in plans_of(paths, shuffled)]
    if not others:
        raise InputError(
            "a race needs a baseline and a contestant. Give two contracts, a sweep or --checkpoints."
        )
    if rewarded := [plan.title for plan in plans if plan.contract.strategy.reward_model]:
        raise InputError(
            f"{rewarded[0]} has a reward model, which would change engines at every look. Use `run` and `compare`."
        )
    for plan in others:
        for key, what, table in (("data_hash", "problems", "data"), ("scoring_hash", "scoring", "scoring")):
            if plan.hashes[key] != first.hashes[key]:
                raise InputError(
                    f"{plan.title} has other {what} than the baseline, {first.title}. "
                    f"Give them the same [{table}] keys, in their files or with --set."
                )
    if len({(plan.title, *plan.hashes.values()) for plan in plans}) < len(plans):
        raise InputError("a contract is given twice. Give each once.")
    return plans


def _local(runs: Sequence[GrowingRun]) -> list[GrowingRun]:
    """Returns the runs that need a local engine, if the baseline does."""
    return (
        []
        if runs[0].job.plan.contract.is_served
        else [run for run in runs if not run.job.plan.contract.is_served]
    )


def _until_verdict(baseline: GrowingRun, run: GrowingRun, test: SequentialTest) -> tuple[int, PairedTest]:
    turns = [baseline, run]
    for count in test.looks:
        for each in turns:
            each.grow(count, TerminalProgress(ends_silently=True))
        turns.reverse()  # The one whose weights are loaded goes first.
        before, after = (_first_scores(each, count) for each in (baseline, run))
        lead = points(after.accuracy - before.accuracy, 1)
        log.info(
            "%s: %s points after %s of %s problems",
            run.job.plan.title,
            lead,
            f"{count:,}",
            f"{test.looks[-1]:,}",
        )
        if ended := test.at(before, after):
            return count, ended
    raise AssertionError("the last look ends every race")


def _first_scores(run: GrowingRun, count: int) -> Scores:
    plan = run.job.plan
    scores = Scores.of(run.answers(), plan.contract.strategy.method)
    order = _first_ids(plan, count).to_frame()
    return replace(scores, problems=order.join(scores.problems, on="row_id", maintain_order="left"))


def _first_ids(plan: Plan, count: int) -> pl.Series:
    return pl.Series("row_id", [problem.row_id for problem in plan.problems[:count]])


def _comparisons(
    plan: Plan, runs: Sequence[StoredRun], stops: Sequence[tuple[int, PairedTest]], test: SequentialTest
) -> Comparisons:
    baseline, planned = runs[0], len(plan.problems)
    pairs = [
        RunPair(
            baseline.only(_first_ids(plan, count)),
            run.only(_first_ids(plan, count)),
            (baseline.record.problems - count, run.record.problems - count),
        )
        for run, (count, _) in zip(runs[1:], stops, strict=True)
    ]
    result = compare(pairs, tests=[ended for _, ended in stops])
    result = replace(result, comparisons=[_as_raced(each, test) for each in result.comparisons])
    used = known_sum(TOTAL_TOKENS)
    tokens = [run.rows.select(used).collect().item() for run in runs]
    if None in tokens:
        return result
    saved = sum(
        count * max(0, planned / run.record.problems - 1) for run, count in zip(runs, tokens, strict=True)
    )
    return replace(result, total_tokens=sum(tokens), tokens_saved=round(saved))


def _as_raced(comparison: Comparison, test: SequentialTest) -> Comparison:
    """The test at an equal budget is made at a look that the scores chose, so it is corrected too."""
    budget, count = comparison.equal_budget, comparison.problems
    if budget and budget.test:
        budget = replace(budget, test=budget.test.corrected_to(budget.test.p_value * test.correction(count)))
    planned = test.looks[-1]
    return replace(comparison, equal_budget=budget, planned_problems=planned, stopped_early=count < planned)
