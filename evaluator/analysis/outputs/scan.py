"""The one pass over a run's stored outputs. Each figure that needs their text is a reader of it."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import polars as pl

from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.extraction.extract import extract
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import SCORED_COLUMNS, corrected
from evaluator.store.folder import python_rows

CallRow = Mapping[str, Any]

_ALWAYS = (*SCORED_COLUMNS, "correct", "extracted_answer", "role", "selected")


class Reader(Protocol):
    columns: Sequence[str]  # beside those that scoring reads, and `correct`
    where: pl.Expr

    def add(self, row: CallRow) -> None: ...


def scan(run: StoredRun, readers: Sequence[Reader]) -> None:
    """Gives each reader its rows, in order."""
    columns = list(dict.fromkeys([*_ALWAYS, *(name for reader in readers for name in reader.columns)]))
    for batch in run.batches(columns, pl.any_horizontal(reader.where for reader in readers)):
        rows = [row for part in batch.to_arrow().to_batches() for row in python_rows(part)]
        for reader in readers:
            for index in batch.select(reader.where).to_series().arg_true():
                reader.add(rows[index])


def is_right(
    row: CallRow, rules: ScoringRules, *, cut_at: int | None = None, ending: str | None = None
) -> bool:
    """Scores an output under other rules of extraction, or as if it had ended sooner."""
    output = row["output"][:cut_at]
    ending = ending or row["finish_reason"]
    answer = extract(output, rules, row["problem"] or "", ending).answer
    if answer == row["extracted_answer"] and answer is not None:
        return bool(row["correct"])
    return answer is not None and bool(
        corrected(row["reference"], answer, row["problem"], row["row_id"], rules)
    )
