"""Parting a file that holds several models or training steps, so that each becomes a run."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from evaluator.data.formats.row import Row

Rows = Callable[[], Iterator[Row]]


class Group(NamedTuple):
    model: str | None
    step: int | None


class SeveralGroups(Exception):
    """Raised at the first row that shows a file to hold more than one run."""


def parted(rows: Iterable[Row], group_of: Callable[[Row], Group], folder: Path) -> dict[Group, Rows]:
    """Copies each group's rows to a private folder in one pass, so that many groups cost no more than two."""
    files: dict[Group, Path] = {}
    for group, run in groupby(rows, group_of):
        with files.setdefault(group, folder / str(len(files))).open("ab") as file:
            for row in run:
                pickle.dump(row, file)
    return {group: partial(_copied_rows, path) for group, path in files.items()}


def _copied_rows(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
