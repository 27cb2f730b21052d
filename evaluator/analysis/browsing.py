"""Looking at runs and problems one by one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.analysis.json_form import inline
from evaluator.analysis.outputs.diagnostics import diagnose
from evaluator.analysis.statistics.scores import Estimate
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import InputError, shorten
from evaluator.store.index import Entry, RunIndex
from evaluator.util.differences import flat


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
    stopped_at: int | None  # by a race
    bytes: int
    settings: dict[str, Any]
    axes: dict[str, str] = inline(dict)
    score: Estimate = inline(Estimate)


@dataclass(frozen=True)
class UnreadableRun:
    run: Path
    error: str
    status: str = "unreadable"


_ORDERS: dict[str, Callable[[ListedRun], Any]] = {
    "time": lambda run: run.created_at,
    "name": lambda run: (run.contract, run.checkpoint_step or 0),
    "accuracy": lambda run: -run.score.accuracy if run.score.problems else 1,
    "size": lambda run: -run.bytes,
}


def list_runs(
    out: Path, name: str = "", model: str = "", data: str = "", sort: str = "time"
) -> list[ListedRun | UnreadableRun]:
    """Lists the stored runs that match the filters.

    Those that cannot be read come last. A filter is a part of the text, in any letter case.
    """
    if sort not in _ORDERS:
        raise InputError(f"sort is {sort!r}. Give {', '.join(_ORDERS)}.")
    if not out.is_dir():
        raise InputError(f"there is no folder {out}. Pass --out, or run a contract first.")

    def matches(entry: Entry) -> bool:
        record = entry.record
        texts = entry.folder.path.name, record and record.model_id, record and record.split
        return all(
            part.casefold() in str(text or "").casefold()
            for part, text in zip((name, model, data), texts, strict=True)
        )

    runs = list(map(_listed, filter(matches, RunIndex(out).runs)))
    readable = sorted((run for run in runs if isinstance(run, ListedRun)), key=_ORDERS[sort])
    return [*readable, *(run for run in runs if isinstance(run, UnreadableRun))]


def _listed(entry: Entry) -> ListedRun | UnreadableRun:
    try:
        run = StoredRun.of(entry)
        score = run.scores.estimate
    except InputError as error:
        return UnreadableRun(entry.folder.path, str(error))
    facts = run.record.pick(
        "contract", "created_at", "origin", "model_id", "split", "checkpoint_step", "strategy"
    )
    return ListedRun(
        entry.folder.path,
        "partial" if run.is_partial else "complete",
        **facts,
        stopped_at=run.record.problems if run.record.is_stopped else None,
        bytes=entry.folder.size(),
        settings=flat(run.contract),
        axes=run.record.axis_columns,
        score=score,
    )
