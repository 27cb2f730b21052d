"""Verdicts that a reviewer gave, which take the place of the verifier's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from evaluator.errors import InputError
from evaluator.util.hashing import value_sha256

_LONGEST_CELL = 30_000  # A spreadsheet keeps 32,767 characters.


class Case(NamedTuple):
    """What a verdict belongs to. A row id stands in only for a problem without text."""

    problem: str
    row_id: str
    reference: str
    answer: str

    @classmethod
    def of(cls, problem: str | None, row_id: str, reference: str, answer: str) -> "Case":
        """Returns the key under which a verdict is corrected."""
        # Spacing does not count, as a spreadsheet may change line ends.
        text, row_id, reference, answer = (
            " ".join(as_cell(each).split()) for each in (problem or "", row_id, reference, answer)
        )
        return cls(text, "" if text else row_id, reference, answer)


class Correction(NamedTuple):
    is_right: bool
    reason: str
    by: str

    @property
    def detail(self) -> str:
        return f"by {self.by or 'an unnamed reviewer'}" + (f": {self.reason}" if self.reason else "")


@dataclass(frozen=True)
class Corrections:
    verdicts: Mapping[Case, Correction] = field(default_factory=dict)
    file_name: str = ""  # under which a run stores the `content`
    content: bytes = b""

    def __bool__(self) -> bool:
        return bool(self.verdicts)

    @property
    def sha256(self) -> str | None:
        """The hash of the verdicts alone, which another way of saving the file leaves as it is."""
        return (
            value_sha256(sorted((*case, each.is_right) for case, each in self.verdicts.items()))
            if self
            else None
        )

    def find(self, problem: str | None, row_id: str, reference: str, answer: str) -> Correction | None:
        if not self:
            return None
        cases = (Case.of(text, row_id, reference, answer) for text in (problem, None))
        found = [self.verdicts[case] for case in cases if case in self.verdicts]
        if len({each.is_right for each in found}) > 1:
            raise InputError(f"the verdicts on row {row_id} contradict each other. Give both one verdict.")
        return next(iter(found), None)


def as_cell(text: str) -> str:
    """Returns as much of a text as a spreadsheet keeps, without control characters."""
    text = text[:_LONGEST_CELL]
    if text.replace("\n", "").isprintable():
        return text
    kept = (each for each in text if each.isprintable() or each.isspace())
    return "".join(each if each.isprintable() or each == "\n" else " " for each in kept)
