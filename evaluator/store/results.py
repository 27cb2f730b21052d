"""All the complete runs of a results folder, as one table."""

import os
from pathlib import Path

import polars as pl

from evaluator.errors import InputError
from evaluator.store.folder import RunFolder, no_rows


def load_results(results: str | os.PathLike[str] = "results", *, partial: bool = False) -> pl.LazyFrame:
    """One row per model call, over every complete run in the folder, or over one run's own folder.

    With `partial`, unfinished runs are included, and a column of that name marks their rows.
    """
    out = Path(results)
    if not out.is_dir():
        raise InputError(f"there is no folder {out}. Give the folder that runs were written to.")
    marker = "run.json" if partial else "answers.parquet"
    folders = [RunFolder(file.parent) for file in (*out.glob(marker), *sorted(out.glob(f"[!.]*/{marker}")))]
    frames = [(no_rows(), False)]
    for folder in folders:
        is_partial = not folder.is_complete
        frames.append((folder.scan(), is_partial))
    return pl.concat(
        (rows.with_columns(partial=flag) if partial else rows for rows, flag in frames), how="diagonal"
    )
