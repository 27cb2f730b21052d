"""Looking at runs and problems one by one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.analysis.diagnostics import diagnose
from evaluator.analysis.json_form import inline
from evaluator.analysis.scores import Estimate
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import InputError, shorten
from evaluator.store.index import Entry, RunIndex


def problem_calls(run: StoredRun, row_id: str) -> list[dict[str, Any]]:
    with run.folder.reading():
        rows = (
            run.rows.filter(pl.col("row_id") == row_id)
            .drop("created_at")
            .sort("sample", "call_index")
            .collect()
        )
        if rows.is_empty():
            known = ", ".join(run.scores.problems["row_id"].head(3)) or "none yet"
            raise InputError(f"{run.folder.path} has no row {shorten(row_id)!r}. Its first ids are: {known}.")
    return [
        row | {"diagnostics": [] if row["role"] == "critique" else diagnose(row, run.rules)}
        for row in rows.iter_rows(named=True)
    ]


@dataclass(frozen=True)
class ListedRun:
    run: Path
    status: str
    contract: str
    created_at: str
    origin: str
    model_id: str | None
    split: str | None
    checkpoint_step: int | None
    strategy: str
    score: Estimate = inline(Estimate)


@dataclass(frozen=True)
class UnreadableRun:
    run: Path
    error: str
    status: str = "unreadable"


def list_runs(out: Path, name: str = "", model: str = "", data: str = "") -> list[ListedRun | UnreadableRun]:
    """Oldest first, and then those that cannot be read. A filter is a part of the text, in any letter case."""
    if not out.is_dir():
        raise InputError(f"there is no folder {out}. Pass --out, or run a contract first.")

    def matches(entry: Entry) -> bool:
        record = entry.record
        texts = entry.folder.path.name, record and record.model_id, record and record.split
        return all(
            part.casefold() in str(text or "").casefold()
            for part, text in zip((name, model, data), texts, strict=True)
        )

    return sorted(
        map(_listed, filter(matches, RunIndex(out).runs)), key=lambda run: isinstance(run, UnreadableRun)
    )


def _listed(entry: Entry) -> ListedRun | UnreadableRun:
    try:
        run = StoredRun.of(entry)
        score = run.scores.estimate
    except InputError as error:
        return UnreadableRun(entry.folder.path, str(error))
    facts = run.record.pick(
        "contract", "created_at", "origin", "model_id", "split", "checkpoint_step", "strategy"
    )
    return ListedRun(entry.folder.path, "partial" if run.is_partial else "complete", **facts, score=score)
