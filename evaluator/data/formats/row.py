"""One row of a file, with no value retyped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
    """A placeholder for a value that a spreadsheet has changed. It is an error only if its field is used."""

    cause: str


class RowFault(InputError):
    """A fault of one row alone, so that the file can be used without that row."""

    def __init__(self, where: str, reason: str, finding: str) -> None:
        super().__init__(where, reason, finding)
        self.where = where
        self.reason = reason
        self.finding = finding

    def __str__(self) -> str:
        return f"{self.where}: {self.finding}"


@dataclass(slots=True)
class Row:
    path: Path
    place: str  # such as "line 7"
    fields: dict[str, Any]
    raw: Any = None  # the JSON text or the cells, from which the row can be copied unchanged
    sheet: Sheet | None = None
    damage: str | None = None  # what had to be fixed before the row could be read
    placed: Mapping[str, str] = field(
        default_factory=dict
    )  # the paths of its parts, if a known tool wrote it

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, {self.place}: {message}")

    def fault(self, reason: str, message: str) -> RowFault:
        return RowFault(f"{self.path}, {self.place}", reason, message)

    def ends_before(self, name: str) -> bool:
        """Returns whether a delimited row has no cell under a heading, not even an empty one."""
        sheet = self.sheet
        return sheet is not None and sheet.delimiter is not None and name in sheet.header[len(self.raw) :]
