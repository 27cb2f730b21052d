"""Reading problems from a file."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from evaluator.contract.schema import FileLayout
from evaluator.data import fields
from evaluator.data.formats import limits
from evaluator.data.formats.reading import read_rows
from evaluator.data.formats.row import Row
from evaluator.data.problems import Problem
from evaluator.data.references import reference_of
from evaluator.errors import InputError, listed, shorten
from evaluator.hashing import text_sha256

_USUAL = {
    "problem": fields.PROBLEM,
    "answer": fields.REFERENCE,
    "solution": fields.SOLUTION,
    "id": fields.ROW_ID,
    "subject": fields.SUBJECT,
    "level": fields.LEVEL,
}
_MADE_ID_LENGTH = 12

T = TypeVar("T")
log = logging.getLogger(__name__)


class BadRow(NamedTuple):
    place: str
    problem: Problem
    reason: str  # no_problem, no_answer or repeated_id
    message: str


@dataclass(frozen=True)
class ProblemFile:
    path: Path
    problems: list[Problem]
    bad_rows: list[BadRow]

    def refusal(self, remedy: str) -> InputError:
        faults = listed([f"{row.place}: {row.message}" for row in self.bad_rows], "; ")
        return InputError(f"{self.path}, {faults}. {remedy}.")


def read_problems(
    path: Path, given: FileLayout | None = None, *, with_solutions: bool = False
) -> ProblemFile:
    """Returns the sound rows and the bad ones, which are the caller's to refuse or to record."""
    layout, ids = _FieldFinder(given or FileLayout()), RowIds()
    found = ProblemFile(path, [], [])
    places: dict[str, str] = {}
    for row in read_rows(path, layout.is_known, limits.PROBLEM_FILE_BYTES):
        problem = layout.problem(row, ids, with_solutions)
        if not problem.text:
            fault = "no_problem", "the problem is empty"
        elif not problem.reference:
            fault = "no_answer", layout.why_no_answer(row)
        elif problem.row_id in places:
            fault = "repeated_id", f"the id {problem.row_id!r} is also that of {places[problem.row_id]}"
        else:
            places[problem.row_id] = row.place
            found.problems.append(problem)
            continue
        found.bad_rows.append(BadRow(row.place, problem, *fault))
    if not found.problems:
        raise found.refusal("No row is usable, so check the fields")
    return found


class _FieldFinder:
    """Finds which field of a row holds each part of a problem."""

    def __init__(self, given: FileLayout) -> None:
        self._named: dict[str, str] = {
            part: name for part in _USUAL if (name := getattr(given, f"{part}_field"))
        }
        # A field that is named for one part is not found for another.
        taken = set(map(fields.plain_name, self._named.values()))
        self._usual = {
            part: tuple(tuple(name for name in group if name not in taken) or ("",) for group in names)
            for part, names in _USUAL.items()
        }
        self._known = (
            *(self._usual[part] for part in ("problem", "answer", "solution", "id")),
            (tuple(taken),),
        )
        self._warned: set[str] = set()

    def is_known(self, name: str) -> bool:
        return fields.is_among(name, *self._known)

    def problem(self, row: Row, ids: "RowIds", with_solution: bool) -> Problem:
        text_field, answer_field = self._find(row, "problem"), self._find(row, "answer")
        solution_field = self._find(row, "solution") if with_solution or not answer_field else None
        # In a later row than the first, a field that is left out is an empty one.
        if not ids.count and not (text_field and (answer_field or solution_field)):
            part = "answer" if text_field else "problem"
            raise row.error(
                f"no {part} field. Name it with {part}_field under [data]. {fields.fields_found(row.fields)}"
            )
        text = self._text(row, text_field)
        source = answer_field or solution_field
        reference = (source and reference_of(row, source, is_solution=not answer_field)) or ""
        row_id = ids.of(row, self._find(row, "id"), text, is_bad=not (text and reference))
        if max(len(text), len(reference), len(row_id)) > limits.FIELD_CHARACTERS:
            raise row.error(
                f"a field is over the limit of {limits.FIELD_CHARACTERS:,} characters. Shorten it."
            )
        return Problem(
            row_id,
            text,
            reference,
            self._label(row, "subject", fields.text_of),
            self._label(row, "level", fields.level_of),
            fields.text_of(row, solution_field or answer_field) if with_solution else None,
        )

    def _text(self, row: Row, name: str | None) -> str:
        if name is not None and fields.is_chat(messages := row.fields[name]):
            asked = [message.get("content") for message in messages if message["role"] == "user"]
            if len(asked) != 1:
                raise row.error(f"{name!r} has {len(asked)} user messages. Give it one, or make it text.")
            row.fields[name] = asked[0]
        text = fields.maths_of(row, name, is_prose=True) or ""
        if text.isdecimal() and "problem" not in self._named:
            raise row.error(
                f"{name!r} is just the number {shorten(text)}. Name the problem's text with problem_field under "
                f"[data]. {fields.fields_found(row.fields)}"
            )
        return text

    def _label(self, row: Row, part: str, read: Callable[[Row, str | None], T]) -> T | None:
        """No verdict depends on a label, so one that was only guessed at need not be readable."""
        try:
            return read(row, self._find(row, part))
        except InputError as error:
            if part in self._named:
                raise
            if part not in self._warned:
                self._warned.add(part)
                log.warning("%s The %s of such rows is left out.", error, part)
            return None

    def why_no_answer(self, row: Row) -> str:
        if self._find(row, "answer") is None and fields.text_of(row, self._find(row, "solution")):
            return "the solution has no box and no ####, so the answer is empty"
        return "the answer is empty"

    def _find(self, row: Row, part: str) -> str | None:
        if part in self._named:
            return fields.named_field(row, self._named[part], f"{part}_field")
        return fields.find_field(row, self._usual[part], f"Name one with {part}_field under [data]")


class RowIds:
    """Gives a row its own id, or one made from its problem, which holds when rows are added or moved."""

    def __init__(self) -> None:
        self.count = 0
        self._are_given: bool | None = None
        self._made: Counter[str] = Counter()

    def of(self, row: Row, name: str | None, text: str, *, is_bad: bool = False) -> str:
        given = fields.text_of(row, name)
        self.count += 1
        if not is_bad:
            if self._are_given not in (None, given is not None):
                raise row.error("some rows have an id and some do not. Give one to every row, or to none.")
            self._are_given = given is not None
        if given or not text:
            return given or str(self.count - 1)
        made = text_sha256(text)[:_MADE_ID_LENGTH]
        self._made[made] += 1
        return made if self._made[made] == 1 else f"{made}-{self._made[made]}"
