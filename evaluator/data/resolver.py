"""Which field of a row holds each part, and which id the row gets. Problem files and output files share it."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from evaluator.data import fields
from evaluator.data.fields import Names
from evaluator.data.formats.headers import Columns
from evaluator.data.formats.row import Row
from evaluator.errors import InputError
from evaluator.util.hashing import text_sha256

_MADE_ID_LENGTH = 12

T = TypeVar("T")
log = logging.getLogger(__name__)


class FieldResolver:
    """Finds each part of a row: in the field that the user named, or else in one with a usual name.

    `settings` has, for each part that a user can name, the key or flag that does so.
    """

    def __init__(
        self, usual: Mapping[str, Names], named: Mapping[str, Sequence[str]], settings: Mapping[str, str]
    ) -> None:
        self.named, self._settings, self._all_usual = named, settings, usual
        # A field that is named for one part is not found for another.
        self._taken = tuple(
            dict.fromkeys(fields.plain_name(name) for names in named.values() for name in names)
        )
        self._usual = {
            part: tuple(tuple(name for name in group if name not in self._taken) or ("",) for group in names)
            for part, names in usual.items()
        }
        self._warned: set[str] = set()

    def columns(self, main: str, *others: str, rows_field: str | None = None) -> Columns:
        """Tells a table's header by these parts. If `main` is named by its position, there may be no header."""
        known = (*(self._usual[part] for part in (main, *others)), (self._taken,))
        is_by_position = main in self.named and all(map(fields.is_position, self._taken))
        return Columns(
            lambda name: fields.is_among(name, *known), self._taken if is_by_position else (), rows_field
        )

    def find(self, row: Row, part: str) -> str | None:
        if part in self.named:
            return fields.named_field(row, self.named[part][0], self._settings[part])
        return self._among(row, part, self._usual)

    def find_usual(self, row: Row, part: str) -> str | None:
        """Returns the field that `find` would, had the user named none."""
        return self._among(row, part, self._all_usual)

    def text(self, row: Row, part: str) -> str | None:
        return fields.text_of(row, self.find(row, part))

    def other_reference_field(self, row: Row) -> str | None:
        """Returns a field with another tool's name for the reference."""
        return self.find(row, "other_reference") or fields.lifted(row, fields.NESTED_REFERENCE)

    def label_field(self, row: Row, found: str | None) -> str | None:
        """Returns a field such as `label`, where the reference that was found is missing or null."""
        if "reference" in self.named or (found is not None and row.fields[found] is not None):
            return None
        name = self.find(row, "label")
        return name if name and not isinstance(row.fields[name], bool | None) else None

    def optional(self, part: str, read: Callable[[], T]) -> T | None:
        """Reads a part that no verdict depends on. Unless the user named it, an unreadable one is left null."""
        try:
            return read()
        except InputError as error:
            if part in self.named:
                raise
            self.warn(part, f"{error} The {part} of such rows is left out.")
            return None

    def labels(self, row: Row) -> tuple[str | None, int | None]:
        """Returns the subject and the level."""
        return (
            self.optional("subject", lambda: self.text(row, "subject")),
            self.optional("level", lambda: fields.level_of(row, self.find(row, "level"))),
        )

    def warn(self, topic: str, message: str) -> None:
        """Warns once for each topic."""
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning("%s", message)

    def _among(self, row: Row, part: str, usual: Mapping[str, Names]) -> str | None:
        setting = self._settings.get("reference" if part == "label" else part.removeprefix("other_"))
        return fields.find_field(
            row, usual.get(part, ()), f"Name one with {setting}" if setting else "Rename one"
        )


class RowIds:
    """Gives a row its own id, or one made from its problem, which holds when rows are added or moved."""

    def __init__(self) -> None:
        self.count = 0
        self._made: Counter[str] = Counter()
        self._shared: dict[str, str] = {}

    def of(self, given: str | None, text: str, same: str = "") -> str:
        """Rows with no id of their own share one if they have equal text in `same`."""
        if same and not given:
            if (key := text_sha256(same)) not in self._shared:
                self._shared[key] = self.of(None, text)
            return self._shared[key]
        self.count += 1
        if given or not text:
            return given or str(self.count - 1)
        made = text_sha256(text)[:_MADE_ID_LENGTH]
        self._made[made] += 1
        return made if self._made[made] == 1 else f"{made}-{self._made[made]}"
