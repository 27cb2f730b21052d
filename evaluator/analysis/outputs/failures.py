"""The tallies of each failure, from the stored column."""

import polars as pl

from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.categories import FAILURES


def failures_of(run: StoredRun) -> dict[str, Scores]:
    """Returns for each failure the run's scores, with the outputs that have that failure counted as `right`."""
    counts = run.scored.group_by("row_id").agg(
        (pl.col("failure") == name).sum().alias(name) for name in FAILURES
    )
    with run.folder.reading():
        rows = run.scores.problems.join(counts.collect(), on="row_id", maintain_order="left")
    return {name: run.scores.with_columns(right=rows[name]) for name in FAILURES}
