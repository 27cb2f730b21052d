"""A run's score for each problem, and the accuracy and interval that follow. Every command gets them here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from math import fsum, hypot, nan, sqrt
from statistics import NormalDist, stdev
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evaluator.scoring.selection import SINGLE, Method

Z95 = NormalDist().inv_cdf(0.975)

Floats = NDArray[np.float64]
Interval = tuple[float, float]

# Rows with the same key are copies of one problem. A row without its text is a problem of its own.
PROBLEM_KEY = pl.coalesce("text_hash", pl.col("row_id").hash()) ^ pl.col("reference_hash")
_SCORE = pl.col("right") / pl.col("answers")


@dataclass(frozen=True)
class Estimate:
    """`correct` is out of `scored` answers. With no problems, the accuracy and its interval are NaN."""

    measure: str
    problems: int
    distinct_problems: int
    scored: int
    correct: float  # a whole number, unless it is a mean over subsets of the samples
    accuracy: float
    accuracy_ci95: Interval


@dataclass(frozen=True)
class Scores:
    """One row for each problem, with how many `answers` count and how many are `right`.

    An average of several runs holds all of their rows, and numbers the runs in the column `part`.
    """

    problems: pl.DataFrame
    method: Method = SINGLE
    seeds: tuple["Scores", ...] = ()  # of a group: each of its runs, with the problems in the same order

    @classmethod
    def of(cls, answers: pl.LazyFrame, method: Method, column: str = "correct") -> Self:
        """Tallies a true-or-false column over the rows that count."""
        hashes = answers.select(
            "row_id",
            column,
            text_hash=pl.when(pl.col("problem_sha256").is_not_null()).then(pl.col("problem_sha256").hash()),
            reference_hash=pl.col("reference").hash(1),
        )
        tallies = hashes.group_by("row_id", maintain_order=True).agg(
            pl.col("text_hash", "reference_hash").first(),
            right=pl.col(column).sum(),
            answers=pl.len(),
        )
        return cls(tallies.with_columns(part=0).collect(), method)

    @classmethod
    def average(cls, parts: Sequence[Self]) -> Self:
        """Gives each part the same weight, however many problems it has. The parts have their seeds in one order."""
        if len(parts) == 1:
            return parts[0]
        method = parts[0].method if len({each.method for each in parts}) == 1 else SINGLE
        rows = pl.concat(each.problems.with_columns(part=index) for index, each in enumerate(parts))
        return cls(rows, method, tuple(map(cls.average, zip(*(each.seeds for each in parts), strict=True))))

    @classmethod
    def of_seeds(cls, runs: Sequence[Self]) -> Self:
        """Pools runs of one recipe, which have the same problems and the same numbers of samples."""
        if len(runs) == 1:
            return runs[0]
        seeds = tuple(run.in_order(runs[0].problems["row_id"]) for run in runs)
        totals = {name: sum(each.problems[name] for each in seeds) for name in ("right", "answers")}
        return cls(seeds[0].with_columns(**totals).problems, seeds=seeds)

    def with_columns(self, **columns: Any) -> Self:
        return replace(self, problems=self.problems.with_columns(**columns))

    def only(self, row_ids: pl.Series) -> Self:
        rows = self.problems.filter(pl.col("row_id").is_in(row_ids.implode()))
        return replace(self, problems=rows, seeds=tuple(each.only(row_ids) for each in self.seeds))

    def in_order(self, row_ids: pl.Series) -> Self:
        rows = row_ids.to_frame().join(self.problems, on="row_id", maintain_order="left")
        return replace(self, problems=rows)

    def split_by(self, labels: pl.DataFrame) -> Iterator[tuple[dict[str, Any], "Scores"]]:
        """Yields the problems that have the same labels. In `labels`, `key` is the hash of a problem's id."""
        groups = labels.group_by(pl.exclude("key")).agg("key").sort(pl.exclude("key"), nulls_last=True)
        members = groups.select("key").with_row_index().explode("key", empty_as_null=False)
        numbers = self.problems["row_id"].hash().replace_strict(members["key"], members["index"])
        parts = self.problems.with_columns(group=numbers).partition_by(
            "group", as_dict=True, include_key=False
        )
        for number, values in enumerate(groups.drop("key").iter_rows(named=True)):
            yield values, Scores(parts[number,], self.method)

    def by_row(self) -> pl.DataFrame:
        return self.problems.select("row_id", score=_SCORE)

    def matching(self, other: Self) -> pl.Series:
        """Returns the ids that both have with the same reference, and the same text wherever both have it."""
        same_text = (pl.col("text_hash") == pl.col("text_hash_right")).fill_null(True)
        return self.problems.join(other.problems, on=["row_id", "reference_hash"]).filter(same_text)["row_id"]

    @property
    def measure(self) -> str:
        if self.seeds:
            return self.seeds[0].measure
        if self.method.selects:
            return self.method.name
        counts = self.problems["answers"].unique().to_list()
        return "avg@k" if len(counts) > 1 else "pass@1" if counts in ([], [1]) else f"avg@{counts[0]}"

    @cached_property
    def accuracy(self) -> float:
        """The mean of the problems' scores, rounded only once so that it never depends on their order."""
        parts = [
            sum(
                Fraction(_exact_sum(alike["right"])) / Fraction(alike["answers"][0]) / part.height
                for alike in part.select("right", "answers").partition_by("answers")
            )
            for part in self.problems.partition_by("part")
        ]
        return float(sum(parts) / len(parts)) if parts else nan

    @property
    def spread(self) -> float | None:
        """The standard deviation of a group's accuracies."""
        return stdev(each.accuracy for each in self.seeds) if self.seeds else None

    @cached_property
    def estimate(self) -> Estimate:
        rows = self.problems
        keys = rows.select(PROBLEM_KEY).to_series()
        scored = rows.height if self.method.selects else int(rows["answers"].sum())
        correct = _exact_sum(self.by_row()["score"] if self.method.selects else rows["right"])
        return Estimate(
            measure=self.measure,
            problems=rows.height,
            distinct_problems=keys.n_unique(),
            scored=scored,
            correct=int(correct) if correct.is_integer() else correct,
            accuracy=self.accuracy,
            accuracy_ci95=self._interval(keys) if rows.height else (nan, nan),
        )

    def _interval(self, keys: pl.Series) -> Interval:
        """Returns the 95% interval of the accuracy."""
        # Copies of a problem, in one part or in several, are taken to be perfectly correlated.
        weights = row_weights(self.problems)
        parts = self.problems["part"].to_numpy()
        scores = self.by_row()["score"].to_numpy()
        spreads = np.array([scores[parts == part].std() for part in range(parts.max() + 1)])
        shares, errors = sums_by_problem(keys, weights, weights * spreads[parts])
        size = 1 / fsum((shares**2).data)  # Kish's (1965) effective sample size
        low, high = score_interval(self.accuracy, fsum((errors**2).data) * size, size)
        if not self.spread:
            return low, high
        from scipy.special import stdtrit

        by_seed = stdtrit(len(self.seeds) - 1, 0.975) * self.spread / sqrt(len(self.seeds))
        mean = self.accuracy
        return max(0.0, mean - hypot(mean - low, by_seed)), min(1.0, mean + hypot(high - mean, by_seed))


def _exact_sum(values: pl.Series) -> float:
    return float(values.sum()) if values.dtype.is_integer() else fsum(values)


def row_weights(rows: pl.DataFrame) -> Floats:
    """Returns each row's weight in the accuracy."""
    parts = rows["part"].to_numpy()
    sizes = np.bincount(parts)
    return np.asarray(1 / (len(sizes) * sizes[parts]))


def sums_by_problem(keys: pl.Series, *values: Floats) -> list[Floats]:
    """Adds up each array over the copies of a problem."""
    _, problems = np.unique(keys.to_numpy(), return_inverse=True)
    return [np.asarray(np.bincount(problems, each), np.float64) for each in values]


def score_interval(mean: float, variance: float, size: float, z: float = Z95) -> Interval:
    """Returns Wilson's (1927) interval, extended to scores between 0 and 1.

    Each end is tested at the variance that the scores would have if unseen problems at 0, or at 1, had moved
    their mean there. So it allows for the few solved problems that a small set may lack.
    """

    def reach(room: float) -> float:
        if room <= 0:
            return 0.0
        linear = z**2 * (room - variance / room) / 2
        return min(room, (linear + sqrt(linear**2 + (size + z**2) * z**2 * variance)) / (size + z**2))

    return mean - reach(mean), mean + reach(1 - mean)
