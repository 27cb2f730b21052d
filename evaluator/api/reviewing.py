"""`evaluator review`: the doubtful verdicts of some runs, as a file to fill in."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from operator import ne
from pathlib import Path

from evaluator.analysis.doubts import Review, doubtful
from evaluator.analysis.stored_run import StoredRun
from evaluator.api.judging import fill_in, judge_contract
from evaluator.data.review_file import write_review
from evaluator.engines.interface import Engine
from evaluator.errors import EvaluatorError, InputError
from evaluator.store.grouping import slots_named
from evaluator.store.index import RunIndex
from evaluator.util.files import require_new

log = logging.getLogger(__name__)


def review(
    names: Sequence[str],
    target: Path,
    judge_file: Path | None,
    out: Path,
    open_engine: Callable[[], AbstractContextManager[Engine]],
) -> Review:
    """Writes the doubtful verdicts of some runs to a file. A sweep's name stands for its runs."""
    if target.suffix.lower() != ".csv":
        raise InputError(f"--to {target}: a review is a CSV file. Give a name that ends in .csv.")
    require_new(target)
    asked = judge_file and (judge_file, *judge_contract(judge_file))
    index = RunIndex(out)
    slots = (slot for name in names for slot in slots_named(index, name, every_step=False))
    entries = {slot.entry.folder: slot.entry for slot in slots if slot.entry}
    rows, ranges = doubtful(list(map(StoredRun.of, entries.values())))
    listed = list(rows)
    try:
        if asked:
            with open_engine() as engine:
                fill_in(rows, *asked, engine)
    except (EvaluatorError, KeyboardInterrupt):
        if rows != listed:
            write_review(target, rows)
            log.warning("%s has the verdicts that the judge gave before it stopped.", target)
        raise
    write_review(target, rows)
    return Review(target, len(rows), sum(map(ne, rows, listed)) if judge_file else None, ranges)
