"""Looking at runs and problems one by one."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from evaluator.analysis.diagnostics import diagnose
from evaluator.analysis.samples import problem_means
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import InputError, shorten
from evaluator.store.folder import RunFolder


def problem_calls(run: StoredRun, row_id: str) -> list[dict[str, Any]]:
    with run.folder.reading():
        rows = (
            run.rows.filter(pl.col("row_id") == row_id)
            .drop("created_at")
            .sort("sample", "call_index")
            .collect()
        )
        if rows.is_empty():
            known = ", ".join(run.selected.select("row_id").head(3).collect()["row_id"]) or "none yet"
            raise InputError(f"{run.folder.path} has no row {shorten(row_id)!r}. Its first ids are: {known}.")
    return [
        row | {"diagnostics": [] if row["role"] == "critique" else diagnose(row, run.rules)}
        for row in rows.iter_rows(named=True)
    ]


def list_runs(out: Path) -> list[dict[str, Any]]:
    """Oldest first. A run that cannot be read is listed with the reason."""
    if not out.is_dir():
        raise InputError(f"there is no folder {out}. Pass --out, or run a contract first.")
    return sorted(_entries(out), key=lambda entry: (entry.get("created_at", "~"), entry["run"]))


def _entries(out: Path) -> Iterator[dict[str, Any]]:
    for folder in map(RunFolder, out.glob("[!.]*")):
        if not any(path.exists() for path in (folder.record_file, folder.answers_file, folder.parts)):
            continue
        try:
            record = folder.read_record()
            with folder.reading():
                rows = folder.scan()
                counts = rows.filter("selected").select(problems=pl.len(), correct=pl.col("correct").sum())
                figures = counts.collect().row(0, named=True)
                figures["samples"] = rows.select((pl.col("role") == "answer").sum()).collect().item()
                if figures["samples"] > figures["problems"]:
                    figures["sample_accuracy"] = fmean(problem_means(rows))
        except InputError as error:
            yield {"run": str(folder.path), "status": "unreadable", "error": str(error)}
            continue
        yield {
            "run": str(folder.path),
            "status": "complete" if folder.is_complete else "partial",
            **record.pick(
                "contract", "created_at", "origin", "model_id", "split", "checkpoint_step", "strategy"
            ),
            **figures,
            "accuracy": figures["correct"] / figures["problems"] if figures["problems"] else None,
        }
