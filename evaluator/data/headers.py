"""Finding a table's header, above which a title may stand."""

from collections import Counter
from collections.abc import Callable, Sequence

from evaluator.errors import InputError

ROWS_SEARCHED = 20


def header_merit(
    cells: Sequence[str], index: int, is_known: Callable[[str], bool]
) -> tuple[int, bool, int, int]:
    """Highest for the first row that has the most known field names."""
    filled = [cell for cell in cells if cell.strip()]
    return min(2, sum(map(is_known, filled))), len(filled) > 1, -index, len(filled)


def header_names(cells: Sequence[str], where: str) -> list[str]:
    names = [cell.strip() for cell in cells]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]!r}. Rename one.")
    return names
