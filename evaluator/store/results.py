"""All the complete runs of a results folder, as one table."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from evaluator.errors import InputError
from evaluator.store.folder import RunFolder, no_rows, scan_answers
from evaluator.store.record import RunRecord


def load_results(results: str | os.PathLike[str] = "results", *, partial: bool = False) -> pl.LazyFrame:
    """Returns a row for each model call of every complete run in a folder, or of one run's own folder.

    The column `scored` marks the rows that a run's score counts. A run that was copied counts once.
    With `partial`, unfinished runs are included,
    and a column of that name marks their rows.
    """
    out = Path(results)
    if not out.is_dir():
        raise InputError(f"there is no folder {out}. Give the folder that runs were written to.")
    marker = "run.json" if partial else "answers.parquet"
    folders = [RunFolder(file.parent) for file in (*out.glob(marker), *sorted(out.glob(f"[!.]*/{marker}")))]
    runs: dict[str, RunFolder] = {}
    for folder in sorted(folders, key=lambda folder: not folder.is_complete):  # Of copies, the first counts.
        runs.setdefault(
            folder.read_record().run_id if folder.record_file.exists() else str(folder.path), folder
        )
    # Runs that have the same columns are scanned together, with only a few files open at a time.
    alike: dict[tuple[str, ...], list[Path]] = {}
    frames = [(no_rows(), False)]
    for folder in runs.values():
        if folder.is_complete and not folder.lacks_failures:
            file = folder.checked_answers()
            alike.setdefault(tuple(pq.read_schema(file).names), []).append(file)
        else:
            frames.append((folder.scan(), not folder.is_complete))
    frames[1:1] = ((scan_answers(files), False) for files in alike.values())
    records = [folder.read_record() for folder in runs.values() if folder.record_file.exists()]
    selecting = [record.run_id for record in records if record.method.selects]
    axes = _axes(records)
    table = pl.concat(
        (rows.with_columns(partial=flag) if partial else rows for rows, flag in frames), how="diagonal"
    ).with_columns(scored=pl.col("selected") | ~pl.col("run_id").is_in(selecting))
    return table.with_columns(
        pl.col("run_id").replace_strict(variants, default=None, return_dtype=pl.String).alias(column)
        for column, variants in axes.items()
    )


def _axes(records: Iterable[RunRecord]) -> dict[str, dict[str, str]]:
    """Returns, for each column `sweep.AXIS`, the variant of each run that has that axis."""
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    for record in records:
        for column, variant in record.axis_columns.items():
            columns[column][record.run_id] = variant
    return columns
