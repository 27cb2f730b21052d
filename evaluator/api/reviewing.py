"""`evaluator review`: the doubtful verdicts of some runs, as a file to fill in."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from evaluator.analysis.doubts import Review, doubtful
from evaluator.analysis.stored_run import StoredRun
from evaluator.api.judging import judge_contract, judged
from evaluator.data.review_file import write_review
from evaluator.engines.interface import Engine
from evaluator.errors import InputError
from evaluator.store.index import RunIndex
from evaluator.util.files import require_new


def review(
    names: Sequence[str],
    target: Path,
    judge: Path | None,
    out: Path,
    open_engine: Callable[[], AbstractContextManager[Engine]],
) -> Review:
    """A sweep's name stands for its runs."""
    if target.suffix.lower() != ".csv":
        raise InputError(f"--to {target}: a review is a CSV file. Give a name that ends in .csv.")
    require_new(target)
    asked = judge and (judge, *judge_contract(judge))
    entries = {slot.entry.folder: slot.entry for slot in RunIndex(out).slots(names) if slot.entry}
    rows, ranges = doubtful(list(map(StoredRun.of, entries.values())))
    before = sum(bool(row.verdict) for row in rows)
    if asked:
        with open_engine() as engine:
            rows = judged(rows, *asked, engine)
    write_review(target, rows)
    return Review(
        target, len(rows), sum(bool(row.verdict) for row in rows) - before if judge else None, ranges
    )
