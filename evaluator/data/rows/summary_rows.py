"""Rows that only sum up a file: a table's Total row, and a closing line of figures."""

import logging
import re
from collections.abc import Iterable, Iterator

from evaluator.data.formats.headers import Columns
from evaluator.data.formats.row import Row

_TOTAL = re.compile(
    r"(?i:(?:grand |sub)?totals?|sum|average|avg|mean|overall|accuracy|summe|gesamt|итого|合计|总计|平均)\s*[:：]?"
)
_FIGURE = re.compile(r"[-+\d.,/%\s]*|=.*|#[A-Z/0]+[!?]?")

log = logging.getLogger(__name__)


def without_summaries(rows: Iterable[Row], columns: Columns) -> Iterator[Row]:
    """Yields the rows, without a summary at their end.

    A line of JSON is a summary if it is the last, and lacks the usual fields that the rows before it have.
    """
    held = None
    has_usual = False
    left_out = []
    for row in rows:
        if held is not None:
            yield held
        held = None
        is_usual = any(map(columns.is_known, row.fields))
        if row.sheet is not None and _is_total(row):
            left_out.append(row)
        elif has_usual and not is_usual and not {"error", "custom_id"} & row.fields.keys():
            held = row
        else:
            has_usual = is_usual
            yield row
    for row in filter(None, (*left_out[:3], held)):
        log.info("%s, %s only sums up the file, and is left out.", row.path, row.place)


def _is_total(row: Row) -> bool:
    cells = (text for value in row.fields.values() if value is not None and (text := str(value).strip()))
    return _TOTAL.fullmatch(next(cells, "")) is not None and all(map(_FIGURE.fullmatch, cells))
