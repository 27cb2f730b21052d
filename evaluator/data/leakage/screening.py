"""Keeping held-out problems out of the rows that an export is about to write."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evaluator.data.formats.row import Row
from evaluator.data.leakage.audit import ROWS_AT_ONCE, Auditor, texts_of
from evaluator.data.leakage.held_out import held_out_in, known_manifests, manifests_by_file
from evaluator.errors import InputError, MissingSource

log = logging.getLogger(__name__)


class Screen:
    """Finds what `splits check` would, in the shipped splits and in all those of the folders `near`.

    A train split's recipe has already told it from its own validation split, which it may quote.
    """

    def __init__(self, near: Sequence[Path], *, keep_held_out: bool, is_train_split: bool) -> None:
        self._keeps = keep_held_out
        self._manifests = known_manifests(
            near, ("test",) if keep_held_out or is_train_split else ("test", "validation")
        )
        files = manifests_by_file(near, ("test",) if keep_held_out else ("test", "validation"))
        first, *others = dict.fromkeys(file.parent for file in files)
        try:
            self._auditor = Auditor(first, sealed_only=keep_held_out, others=others)
        except MissingSource as error:
            raise MissingSource(
                f"an export needs the held-out problems, to leave out their twins: {error}"
            ) from error

    def require_clean_template(self, columns: dict[str, Any], where: Path) -> None:
        if found := self._splits_in([columns]):
            raise InputError(
                f"{where}: its prompt holds a problem of the held-out set {found[0]}, so every row would. "
                "Take it out of the template, the system message or the examples."
            )

    def kept(
        self, rows: Sequence[dict[str, Any]], problems: Sequence[str], where: Path
    ) -> list[dict[str, Any]]:
        """Returns the rows without a match in themselves or in their problem, and says what was left out."""
        found = self._splits_in([row | {"problem": text} for row, text in zip(rows, problems, strict=True)])
        counts = ", ".join(f"{count:,} in {name}" for name, count in Counter(found.values()).most_common())
        remedy = (
            "Sealed ones are never written."
            if self._keeps
            else "--keep-held-out keeps those that are not sealed."
        )
        if rows and len(found) == len(rows):
            raise InputError(
                f"{where}: all its problems are held out ({counts}). Export the train split. {remedy}"
            )
        if found:
            log.warning("Left out %s rows with held-out problems (%s). %s", f"{len(found):,}", counts, remedy)
        return [row for index, row in enumerate(rows) if index not in found]

    def _splits_in(self, rows: Sequence[dict[str, Any]]) -> dict[int, str]:
        """Returns the name of a held-out set for the index of each row that matches."""
        found: dict[int, str] = {}
        for start in range(0, len(rows), ROWS_AT_ONCE):
            block = [
                (index, Row(Path(), "", row))
                for index, row in enumerate(rows[start : start + ROWS_AT_ONCE], start)
            ]
            texts = [(index, text) for index, row in block for text in texts_of(row)]
            for position, manifest, _ in held_out_in([text for _, text in texts], self._manifests):
                found.setdefault(texts[position][0], self._manifests[manifest].name)
            for match in self._auditor.matches(block):
                found.setdefault(match["index"], match["split"])
        return found
