"""`evaluator race`: running contracts against a baseline until each verdict is known."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from math import lcm
from pathlib import Path

import polars as pl

from evaluator.analysis.cells import Contender
from evaluator.analysis.comparing.comparison import DETECT, Comparisons, compare
from evaluator.analysis.comparing.pairing import raced_pair
from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.statistics.sequential import SequentialTest, look_points
from evaluator.analysis.stored_run import TOTAL_TOKENS, StoredRun
from evaluator.analysis.summary import known_sum
from evaluator.contract.document import read_cells
from evaluator.engines.interface import Engine
from evaluator.engines.local.sizing.cache_size import problems_to_fill
from evaluator.errors import InputError
from evaluator.report.document import points
from evaluator.report.progress import TerminalProgress
from evaluator.runner.advance import ActiveRun
from evaluator.runner.execute import plans_of, racing_runs
from evaluator.runner.options import RunOptions
from evaluator.runner.plan import Plan
from evaluator.runner.sources import Race
from evaluator.store.record import Raced

log = logging.getLogger(__name__)


def race(paths: Sequence[Path], options: RunOptions, engine: Engine, *, brief: bool = False) -> Comparisons:
    """Runs contestants against the first contract, variant or checkpoint, until each verdict is known."""
    plans = _plans(paths, options)
    progress = TerminalProgress()
    order = pl.Series("row_id", [problem.row_id for problem in plans[0].problems])
    batches = (plan.contract.generation.batch_size for plan in plans)
    fill = max(
        problems_to_fill(plan.contract.generation, str(engine.environment(plan.contract).get("device")))
        for plan in plans
    )
    rules = Race(look_points(len(order), lcm(*batches), fill), len(plans) - 1)
    test = SequentialTest(*rules)
    with engine.in_use(), racing_runs(plans, rules, options, engine) as runs:
        baseline, *contestants = runs
        if _needs_other_engine(baseline, contestants):  # Taking turns would start both at every look.
            baseline.advance(len(order), progress)
        for contestant in contestants:
            _until_verdict(baseline, contestant, test, order)
        stored = [
            StoredRun.open(run.finish(progress, _raced(run, baseline, rules)), run.plan.checkpoint_step)
            for run in runs
        ]
    first, *others = map(Contender.of, stored)
    pairs = [raced_pair(first, other, test, order) for other in others]
    return _with_savings(compare(pairs, None if brief else DETECT, brief=brief), stored, len(order))


def _plans(paths: Sequence[Path], options: RunOptions) -> list[Plan]:
    if options.overrides.get("data.order", "shuffled") != "shuffled":
        raise InputError(
            "--set data.order: a race needs shuffled order, or its first problems are no fair sample."
        )
    if any(cell.place and cell.place.seed for path in paths for cell in read_cells(path)):
        raise InputError("a sweep with a seed axis is judged on whole runs. Use `run` and `compare`.")
    first, *others = plans = [plan.in_order("shuffled") for plan in plans_of(paths, options)]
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


def _needs_other_engine(baseline: ActiveRun, contestants: Sequence[ActiveRun]) -> bool:
    keys = [run.job.sampler.engine_key for run in contestants if not run.plan.contract.is_served]
    return not (
        baseline.plan.contract.is_served or all(map(baseline.job.sampler.engine_key.shares_engine_with, keys))
    )


def _until_verdict(baseline: ActiveRun, run: ActiveRun, test: SequentialTest, order: pl.Series) -> None:
    turns = [baseline, run]
    for count in test.looks:
        for each in turns:
            each.advance(count, TerminalProgress(ends_silently=True))
        turns.reverse()  # The one whose weights are loaded goes first.
        before, after = (
            Scores.of(each.answers(), each.plan.contract.strategy.method).in_order(order[:count])
            for each in (baseline, run)
        )
        lead = points(after.accuracy - before.accuracy, 1)
        log.info(
            "%s: %s points after %s of %s problems", run.plan.title, lead, f"{count:,}", f"{len(order):,}"
        )
        if test.at(before, after):
            return


def _raced(run: ActiveRun, baseline: ActiveRun, rules: Race) -> Raced:
    assert baseline.folder
    return Raced(
        looks=list(rules.looks),
        contestants=rules.contestants,
        stopped_at=run.problems,
        baseline=baseline.folder.read_record().first_run_id,
        data_hashes=[
            run.plan.in_order(order).hashes["data_hash"] for order in ("shuffled", "row_id_ascending")
        ],
    )


def _with_savings(result: Comparisons, runs: Sequence[StoredRun], planned: int) -> Comparisons:
    tokens = [run.rows.select(known_sum(TOTAL_TOKENS)).collect().item() for run in runs]
    if None in tokens:
        return result
    saved = sum(
        count * max(0, planned / run.record.problems - 1) for run, count in zip(runs, tokens, strict=True)
    )
    return replace(result, total_tokens=sum(tokens), tokens_saved=round(saved))
