"""How many more problems or samples would settle a comparison. docs/analysis.md gives the method."""

from dataclasses import dataclass, replace
from math import ceil, sqrt
from statistics import NormalDist

import polars as pl

from evaluator.analysis.statistics.paired_test import ALPHA, POWER, paired_rows
from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.stored_run import TOTAL_TOKENS, StoredRun
from evaluator.analysis.summary import known_sum

_MOST_SAMPLES = 1024


@dataclass(frozen=True)
class PlannedSize:
    """`samples` is that of each run that can take more, and `tokens` what both runs would add."""

    problems: int
    samples: int
    tokens: int | None


@dataclass(frozen=True, kw_only=True)
class PowerPlan:
    """The cheapest size that shows a true difference of `detect` 80% of the time.

    If none is within the `available_problems`, it is `by_problems`, and the commands go as far as they can.
    """

    detect: float
    power: float
    problems: int
    samples: int
    tokens: int | None
    available_problems: int | None
    by_problems: PlannedSize
    by_samples: PlannedSize | None
    commands: list[str]


@dataclass(frozen=True)
class Variance:
    """That of a problem's difference in score: a part between problems, and noise that more samples reduce."""

    between: float
    noises: list[tuple[float, int]]  # for each run that has samples: the variance of one, and how many it has
    rows_a_problem: float  # more than 1 if problems have copies

    @classmethod
    def of(cls, baseline: Scores, run: Scores) -> "Variance":
        rows, keys = paired_rows(baseline, run)
        change = pl.col("right_right") / pl.col("answers_right") - pl.col("right") / pl.col("answers")
        changes = rows.group_by(keys).agg(change.mean().alias("change"))["change"].to_numpy()
        copies = rows.height / len(changes)
        noises = [_noise(scores, copies) for scores in (baseline, run) if _samples(scores) > 1]
        # For single answers this is the share of disagreements, which McNemar's test goes by.
        total = (changes**2).mean() if not noises or len(changes) < 2 else changes.var(ddof=1)
        return cls(max(0.0, float(total) - sum(noise / count for noise, count in noises)), noises, copies)

    def problems_needed(self, samples: int, detect: float, alpha: float) -> int:
        """Returns the normal approximation's size, with Guenther's (1981) term for a t-test or one for continuity."""
        z_alpha, z_power = map(NormalDist().inv_cdf, (1 - alpha / 2, POWER))
        variance = self.between + sum(noise / max(count, samples) for noise, count in self.noises)
        variance = max(variance, detect / samples)  # Runs that differ by so much must disagree so often.
        if self.noises:
            needed = (z_alpha + z_power) ** 2 * variance / detect**2 + z_alpha**2 / 2
        else:
            spread = z_alpha * sqrt(variance) + z_power * sqrt(variance - detect**2)
            needed = (spread / detect) ** 2 + 1 / detect
        return ceil(needed * self.rows_a_problem)


def power_plan(baseline: StoredRun, other: StoredRun, detect: float, comparisons: int) -> PowerPlan:
    runs = (baseline, other)
    variance = Variance.of(baseline.scores, other.scores)
    now = other.scores.problems.height
    counts = [count for _, count in variance.noises] or [1]
    known = [count for run in runs if (count := _available(run))]
    available = min(known, default=None)
    choices = range(min(counts), max(*counts, _MOST_SAMPLES if variance.noises else 1) + 1)
    needed = {k: max(now, variance.problems_needed(k, detect, ALPHA / comparisons)) for k in choices}
    costs = list(map(_Cost.of, runs))

    def size(samples: int) -> PlannedSize:
        tokens = [cost.added(needed[samples], samples) for cost in costs if cost]
        return PlannedSize(needed[samples], samples, round(sum(tokens)) if all(costs) else None)

    sizes = list(map(size, choices))
    within = [each for each in sizes if each.problems <= (available or each.problems)]
    best = (
        min(within, key=lambda each: (each.tokens or 0, each.problems * each.samples)) if within else sizes[0]
    )
    reachable = replace(best, problems=min(best.problems, available or best.problems))
    return PowerPlan(
        detect=detect,
        power=POWER,
        **vars(best),
        available_problems=available,
        by_problems=sizes[0],
        by_samples=next((each for each in sizes if each.problems == now), None),
        commands=[command for run in runs if (command := _command(run, reachable))],
    )


@dataclass(frozen=True)
class _Cost:
    """A run's tokens for a problem. A local engine reads a prompt once for all of its samples."""

    problems: int
    samples: int
    once: float
    a_sample: float

    @classmethod
    def of(cls, run: StoredRun) -> "_Cost | None":
        read = pl.col("input_tokens") * (run.record.device != "server")
        totals = run.rows.select(known_sum(read), rest=known_sum(TOTAL_TOKENS - read)).collect().row(0)
        if None in totals:
            return None
        problems = run.scores.problems.height
        samples = _samples(run.scores)
        once, a_sample = (total / problems / samples for total in totals)
        return cls(run.folder.read_record().problems, samples, once, a_sample)

    def added(self, problems: int, samples: int) -> float:
        problems = max(problems, self.problems)
        samples = max(samples, self.samples) if self.samples > 1 else 1
        stored = self.problems * (self.samples * self.a_sample + self.once * (samples == self.samples))
        return problems * (self.once + samples * self.a_sample) - stored


def _samples(scores: Scores) -> int:
    """Returns the number of answers to each problem."""
    # A method that selects gives one answer, and would be another method with more samples.
    return int(scores.problems["answers"].to_numpy().min())


def _noise(scores: Scores, copies: float) -> tuple[float, int]:
    right, answers = (scores.problems[name].to_numpy().astype(float) for name in ("right", "answers"))
    return float((right * (answers - right) / answers / (answers - 1)).mean()) / copies, _samples(scores)


def _available(run: StoredRun) -> int | None:
    is_filtered = not run.contract.get("data", {}).keys().isdisjoint(("subjects", "levels"))
    return run.record.eligible_problems or (None if is_filtered else run.record.source_problems)


def _command(run: StoredRun, size: PlannedSize) -> str | None:
    keys = {"data.subset": size.problems} if size.problems > run.folder.read_record().problems else {}
    keys |= {"generation.samples": size.samples} if 1 < _samples(run.scores) < size.samples else {}
    return (
        run.folder.extend_command(f"{key}={value}" for key, value in keys.items())
        if keys and run.record.generation_hash
        else None
    )
