"""One row of a file, with no value retyped."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluator.errors import InputError


@dataclass(frozen=True)
class Sheet:
    """The layout of a CSV file or a worksheet."""

    header: Sequence[str]
    delimiter: str | None = None


@dataclass(frozen=True)
class Damaged:
    """This stands in place of a value that a spreadsheet has changed. It matters only if its field is used."""

    cause: str


@dataclass(slots=True)
class Row:
    path: Path
    place: str  # such as "line 7"
    fields: dict[str, Any]
    raw: Any = None  # the JSON text or the cells, from which the row can be copied unchanged
    sheet: Sheet | None = None

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, {self.place}: {message}")
