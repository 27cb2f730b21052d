"""Finding a table's header, above which a title may stand."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from evaluator.errors import InputError

ROWS_SEARCHED = 20


class HeaderRank(NamedTuple):
    """How likely a row is to be the header. The highest wins."""

    known_names: int
    known_share: float
    has_several_cells: bool
    earliness: int
    cells: int


class Columns(NamedTuple):
    """What a reader knows of a table's columns before it has seen them."""

    is_known: Callable[[str], bool]  # recognises a field's name
    positions: Sequence[str] = ()  # the fields that a user gave, if all are numbers
    rows_field: str | None = None  # the list that holds the rows of a JSON object

    def lack_header(self, cells: Sequence[str]) -> bool:
        """Returns whether fields were given by position, and this likeliest header is only the first row."""
        names = {cell.strip() for cell in cells}
        has_names = any(self.is_known(name) for name in names if not name.isdecimal())
        return bool(self.positions) and not has_names and not names.issuperset(self.positions)


def header_rank(cells: Sequence[str], index: int, columns: Columns) -> HeaderRank:
    filled = [cell for cell in cells if cell.strip()]
    known = sum(columns.is_known(cell) and cell not in columns.positions for cell in filled)
    return HeaderRank(known, known / len(filled) if known > 1 else 0, len(filled) > 1, -index, len(filled))


def numbered(cells: Sequence[object]) -> list[str]:
    return list(map(str, range(len(cells))))


def is_data(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Returns whether a row is neither blank nor the header again, as it is where two files were joined."""
    pairs = zip_longest(cells, header, fillvalue="")
    return any(map(str.strip, cells)) and any(
        cell.strip(' \t\ufeff"').lower() != name.lower() for cell, name in pairs
    )


def header_names(cells: Sequence[str], where: str) -> list[str]:
    names = [cell.strip() for cell in cells]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]!r}. Rename one.")
    return names
