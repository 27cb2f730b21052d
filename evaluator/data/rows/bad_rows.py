"""Rows that cannot be used, and what `data.bad_rows` does with them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evaluator.data.problems.problem import Problem
from evaluator.errors import listed

log = logging.getLogger(__name__)


class BadRow(NamedTuple):
    place: str
    problem: Problem
    reason: str  # no_problem, no_answer, no_field, repeated_id, unreadable or damaged
    message: str

    def describe(self) -> dict[str, str]:
        return {"place": self.place, "row_id": self.problem.row_id, "reason": self.reason}


def describe_rows(path: Path, rows: Sequence[BadRow]) -> str:
    """Returns the first few faults, each once with its places."""
    places = defaultdict(list)
    for row in rows:
        places[row.message.rstrip(".")].append(row.place)
    first, *others = (f"{listed(where, most=3)}: {message}" for message, where in places.items())
    return f"{path}, {'; '.join(filter(None, [first, listed(others, '; ', 4)]))}."


def warn_of_rows(path: Path, rows: Sequence[BadRow], fate: str = "dropped") -> None:
    if rows:
        log.warning("%s These rows are %s.", describe_rows(path, rows), fate)
