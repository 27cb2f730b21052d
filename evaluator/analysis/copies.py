"""Rows that are copies of one problem, which give no more evidence than the problem alone."""

import polars as pl

# Without its text, a row can only be taken for a problem of its own.
PROBLEM = (pl.coalesce("problem_sha256", "row_id").hash() ^ pl.col("reference").hash(1)).alias("problem_key")


def effective_size(keys: pl.Expr = PROBLEM) -> pl.Expr:
    """Kish's (1965) effective sample size. With equally many copies of each problem, it is their number."""
    copies = keys.unique_counts().cast(pl.Float64)
    return (copies.sum() ** 2 / (copies**2).sum()).alias("size")


def size_of(selected: pl.LazyFrame) -> float:
    return float(selected.select(effective_size()).collect().item())


def side_by_side(baseline: pl.LazyFrame, run: pl.LazyFrame, *columns: str) -> pl.DataFrame:
    """Joins two runs' selected rows. The run's columns end in `_right`, and either run's text shows a copy."""
    left, right = (rows.select("row_id", "problem_sha256", "reference", *columns) for rows in (baseline, run))
    return (
        left.join(right, on="row_id", maintain_order="left")
        .with_columns(pl.coalesce("problem_sha256", "problem_sha256_right"))
        .select("row_id", PROBLEM, *columns, *(f"{column}_right" for column in columns))
        .collect()
    )
