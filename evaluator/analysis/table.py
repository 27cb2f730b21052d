"""`evaluator table`: variants down, benchmarks across."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import polars as pl

from evaluator.analysis import paired
from evaluator.analysis.copies import PROBLEM, effective_size
from evaluator.analysis.intervals import accuracy_figures, clustered_interval
from evaluator.analysis.table_layout import lay_out
from evaluator.errors import InputError, listed
from evaluator.hashing import texts_sha256
from evaluator.store.folder import RunFolder
from evaluator.store.ledger import sealed_sets
from evaluator.store.record import RunRecord

_FIGURES = ("measure", "accuracy", "accuracy_ci95", "output_tokens_mean", "total_tokens_mean")
_TEST = ("difference", "p_value", "p_value_holm", "verdict")


@dataclass(frozen=True)
class Scores:
    """A run with one row for each problem: its answers that count, how many are right, and their cost."""

    folder: RunFolder
    record: RunRecord
    problems: pl.DataFrame

    @classmethod
    def of(cls, folder: RunFolder) -> Self:
        record = folder.read_record()
        # Where nothing selects among the samples, each of them is an answer.
        counts = pl.col("role") == "answer" if record.strategy == "single" else pl.col("selected")
        tokens = (
            pl.when(pl.col(name).null_count() == 0).then(pl.col(name).sum())
            for name in ("input_tokens", "output_tokens")
        )
        with folder.reading():
            problems = (
                folder.scan()
                .group_by("row_id")
                .agg(
                    pl.col("problem_sha256", "reference").first(),
                    *tokens,
                    answers=counts.sum(),
                    right=(counts & pl.col("correct")).sum(),
                )
                .sort("row_id")
                .with_columns(PROBLEM, mean=pl.col("right") / pl.col("answers"))
                .collect()
            )
        return cls(folder, record, problems)

    @property
    def is_complete(self) -> bool:
        return self.folder.is_complete

    @property
    def has_samples(self) -> bool:
        return bool(self.problems["answers"].sum() > self.problems.height)

    def content(self) -> str:
        """Two files may hold the same problems in another order, and so under another data_hash."""
        return texts_sha256(
            part or ""
            for row in self.problems.select("row_id", "problem_sha256", "reference").rows()
            for part in row
        )

    def figures(self) -> dict[str, Any]:
        rows, answers = self.problems, int(self.problems["answers"].sum())
        if self.has_samples:
            means = _by_problem(rows, pl.col("mean"))
            measure = f"avg@{rows['answers'][0] if rows['answers'].n_unique() == 1 else 'k'}"
            accuracy, interval = fmean(means), list(clustered_interval(means, answers))
        else:
            measure = "pass@1" if self.record.strategy == "single" else self.record.strategy
            size = rows.select(effective_size(pl.col("problem_key"))).item()
            _, accuracy, interval = accuracy_figures(int(rows["right"].sum()), answers, size).values()
        spent, total = rows["output_tokens"], rows["output_tokens"] + rows["input_tokens"]
        costs = (None if each.has_nulls() else int(each.sum()) / answers for each in (spent, total))
        return dict(zip(_FIGURES, (measure, accuracy, interval, *costs), strict=True))


def _by_problem(rows: pl.DataFrame, value: pl.Expr) -> list[float]:
    return rows.group_by("problem_key", maintain_order=True).agg(value=value.mean())["value"].to_list()


def paired_difference(baseline: Scores, run: Scores, *, with_interval: bool = True) -> dict[str, Any]:
    """It is the test of `compare`: exact on single answers, and Student's on the means of samples."""
    rows = baseline.problems.join(run.problems, on="row_id", maintain_order="left")
    if not (baseline.has_samples or run.has_samples):
        verdicts = rows.select(
            "problem_key", correct=pl.col("right") > 0, correct_right=pl.col("right_right") > 0
        )
        return paired.paired_test(verdicts) if with_interval else paired.paired_p_value(verdicts)
    changes = _by_problem(rows, pl.col("mean_right") - pl.col("mean"))
    test = paired.paired_means(changes)
    if test["p_value"] is None:  # Every problem changed alike, so only their number is evidence.
        test["p_value"] = paired.mcnemar_exact(len(changes) if changes[0] else 0, 0)
    return test


def against_first(folders: Sequence[RunFolder]) -> list[dict[str, Any]]:
    """Tests each later run against the first, with Holm's correction over all of them."""
    first, *others = map(Scores.of, folders)
    tests = [paired_difference(first, run) for run in others]
    paired.judge(tests)
    return tests


def build_table(folders: Sequence[RunFolder], baseline: str | None = None) -> dict[str, Any]:
    runs = list({run.record.run_id: run for run in map(Scores.of, folders)}.values())
    examples = {run.record.data_hash: run for run in runs if run.is_complete}
    contents = {data_hash: run.content() for data_hash, run in examples.items()}
    keys = [
        (contents.get(run.record.data_hash, run.record.data_hash), run.record.scoring_hash) for run in runs
    ]
    placed = dict(zip(lay_out([run.record for run in runs], keys), runs, strict=True))
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*placed, strict=True))
    baseline = _baseline_row(baseline, placed) if baseline else rows[0]
    cells = []
    for row in rows:
        for column in columns:
            run, base = placed.get((row, column)), placed.get((baseline, column))
            cell = {"row": row, "column": column, **_cell(run), **dict.fromkeys(_TEST)}
            if run and base and run is not base and run.is_complete and base.is_complete:
                test = paired_difference(base, run, with_interval=False)
                cell |= {key: test[key] for key in ("difference", "p_value")}
            cells.append(cell)
    paired.judge([cell for cell in cells if cell["p_value"] is not None])
    return {
        "rows": rows,
        "columns": columns,
        "baseline": baseline,
        "cells": cells,
        "averages": [
            _average(row, [c for c in cells if c["row"] == row and c["status"] == "complete"]) for row in rows
        ],
        "sealed_sets": _sealed_sets(runs),
    }


def _sealed_sets(runs: Sequence[Scores]) -> list[dict[str, Any]]:
    """Returns each sealed set once. Where the runs hold different numbers of its problems, it has no count."""
    held = [(each, run) for run in runs for each in run.record.sealed_sets]
    found: dict[str, dict[str, Any]] = {}
    for run in {each["content_sha256"]: run for each, run in held}.values():
        found |= {
            each["content_sha256"]: each
            for each in sealed_sets(run.folder.path.absolute().parent, run.record)
        }
    for each, _ in held:
        if each["problems"] != found[each["content_sha256"]]["problems"]:
            found[each["content_sha256"]]["problems"] = None
    return list(found.values())


def _baseline_row(given: str, placed: dict[tuple[str, str], Scores]) -> str:
    """A row is given by its own name, or by that of one of its runs."""
    rows = list(dict.fromkeys(row for row, _ in placed))
    if given in rows:
        return given
    for (row, _), run in placed.items():
        is_folder = Path(given).resolve() == run.folder.path.resolve()
        if is_folder or given in (run.record.contract, run.record.run_id):
            return row
    raise InputError(f"--baseline: the table has no row {given!r}. Its rows are: {listed(rows, most=10)}.")


def _cell(run: Scores | None) -> dict[str, Any]:
    if run is None:
        return {"run": None, "status": "missing", "problems": 0, **dict.fromkeys(_FIGURES)}
    return {
        "run": str(run.folder.path),
        "status": "complete" if run.is_complete else "partial",
        "problems": run.problems.height,
        **(run.figures() if run.is_complete else dict.fromkeys(_FIGURES)),
    }


def _average(row: str, cells: Sequence[dict[str, Any]]) -> dict[str, Any]:
    average = {
        "row": row,
        "columns": len(cells),
        **dict.fromkeys(("accuracy", "output_tokens_mean", "total_tokens_mean")),
    }
    for key in ("accuracy", "output_tokens_mean", "total_tokens_mean"):
        if cells and all(cell[key] is not None for cell in cells):
            average[key] = fmean(cell[key] for cell in cells)
    return average
