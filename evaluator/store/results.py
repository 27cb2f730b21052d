"""All the complete runs of a results folder, as one table."""

import os
from pathlib import Path
from typing import cast

import polars as pl

from evaluator.errors import InputError
from evaluator.store.folder import RunFolder
from evaluator.store.schema import SCHEMA


def load_results(results: str | os.PathLike[str] = "results") -> pl.LazyFrame:
    """One row per model call, over every complete run in the folder, or over one run's own folder."""
    out = Path(results)
    if not out.is_dir():
        raise InputError(f"there is no folder {out}. Give the folder that runs were written to.")
    files = [*out.glob("answers.parquet"), *sorted(out.glob("*/answers.parquet"))]
    # The empty table gives runs of an older release the columns that they lack.
    empty = cast(pl.DataFrame, pl.from_arrow(SCHEMA.empty_table())).lazy()
    return pl.concat([empty, *(RunFolder(file.parent).scan() for file in files)], how="diagonal")
