"""Reading problems from a file."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from evaluator.contract.schema import FileLayout
from evaluator.data import fields
from evaluator.data.formats import limits
from evaluator.data.formats.headers import Columns
from evaluator.data.formats.reading import read_rows
from evaluator.data.formats.row import Row, RowFault
from evaluator.data.problems.choices import find_choices
from evaluator.data.problems.problem import Problem
from evaluator.data.problems.problem_parts import joined, message_text, whole_problem
from evaluator.data.problems.references import damage_to_reference, reference_of
from evaluator.errors import InputError, listed, shorten
from evaluator.util.hashing import text_sha256
from evaluator.verifier import verify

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
    reason: str  # no_problem, no_answer, no_field, repeated_id, unreadable or damaged
    message: str

    def describe(self) -> dict[str, str]:
        return {"place": self.place, "row_id": self.problem.row_id, "reason": self.reason}


@dataclass
class ProblemFile:
    path: Path
    problems: list[Problem] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    kept_rows: list[BadRow] = field(default_factory=list)  # These are damaged, and among the problems too.
    has_parts: bool = False  # Some row was read from more than its usual fields.
    # By row id, the text without the system message and the options, which a prompt may lay out in its own way.
    questions: dict[str, str] = field(default_factory=dict)

    def refusal(self, remedy: str) -> InputError:
        return InputError(f"{describe_rows(self.path, self.bad_rows)} {remedy}.")

    def settle(self, bad_rows: str | None, setting: str = "data.bad_rows") -> None:
        """Refuses the file for its bad rows, unless the setting says what to do with them."""
        if self.bad_rows and bad_rows not in ("drop", "keep"):
            can_keep = any(row.reason == "damaged" and row.problem.reference for row in self.bad_rows)
            keep = ', or to "keep" to take damaged ones as they are' if can_keep else ""
            raise self.refusal(f'Mend these rows, or set {setting} to "drop"{keep}')
        for rows, fate in ((self.bad_rows, "dropped"), (self.kept_rows, "kept as they are")):
            if rows:
                log.warning("%s These rows are %s.", describe_rows(self.path, rows), fate)


def describe_rows(path: Path, rows: Sequence[BadRow]) -> str:
    """Returns the first row's fault in full, and a few others in short."""
    first, *others = (f"{row.place}: {row.message.rstrip('.')}" for row in rows)
    return f"{path}, {'; '.join(filter(None, [first, listed(others, '; ', 4)]))}."


def read_problems(
    path: Path,
    given: FileLayout | None = None,
    *,
    with_solutions: bool = False,
    with_parts: bool = True,
    needs_text: bool = True,
) -> ProblemFile:
    """Returns the sound rows and the bad ones, which are the caller's to refuse or to record.

    Without `with_parts`, only the usual fields are read, as they were for the manifests of the first release.
    Without `needs_text`, a row may have only an id and an answer.
    """
    given, found = given or FileLayout(), ProblemFile(path)
    reader = _RowReader(given, with_solutions, with_parts, needs_text)
    places: dict[str, str] = {}
    for row in read_rows(path, reader.columns, limits.PROBLEM_FILE_BYTES, with_damaged=True):
        problem, fault = reader.read(row)
        is_kept = (
            fault is not None and fault[0] == "damaged" and given.bad_rows == "keep" and problem.reference
        )
        if (fault is None or is_kept) and problem.row_id in places:
            fault, is_kept = (
                ("repeated_id", f"the id {problem.row_id!r} is also that of {places[problem.row_id]}"),
                False,
            )
        if fault is not None:
            (found.kept_rows if is_kept else found.bad_rows).append(BadRow(row.place, problem, *fault))
        if fault is None or is_kept:
            places[problem.row_id] = row.place
            found.problems.append(problem)
            found.questions[problem.row_id] = problem.text and reader.question
    if not found.problems:
        if found.bad_rows[0].reason == "no_field":  # Every row would say the same.
            del found.bad_rows[1:]
        raise found.refusal("No row is usable")
    found.has_parts = reader.has_parts
    return found


class _RowReader:
    """Finds which field of a row holds each part of a problem, and reads it."""

    def __init__(self, given: FileLayout, with_solutions: bool, with_parts: bool, needs_text: bool) -> None:
        self._needs_text = needs_text
        self._given, self._with_solutions, self._with_parts = given, with_solutions, with_parts
        named = {part: name for part in _USUAL if (name := getattr(given, f"{part}_field"))}
        self._named = {part: [name] if isinstance(name, str) else name for part, name in named.items()}
        # A field that is named for one part is not found for another.
        taken = {fields.plain_name(name) for names in self._named.values() for name in names}
        self._usual = {
            part: tuple(tuple(name for name in group if name not in taken) or ("",) for group in names)
            for part, names in _USUAL.items()
        }
        known = (
            *(self._usual[part] for part in ("problem", "answer", "solution", "id")),
            fields.OTHER_REFERENCE,
            (tuple(taken),),
        )
        is_by_position = "problem" in named and all(map(fields.is_position, taken))
        self.columns = Columns(
            lambda name: fields.is_among(name, *known), tuple(taken) if is_by_position else ()
        )
        self._ids, self._warned, self.has_parts = RowIds(), set[str](), False
        self.question = ""  # of the last row that was read

    def read(self, row: Row) -> tuple[Problem, tuple[str, str] | None]:
        """Returns the row's problem, as far as it can be read, and its fault with the reason for it."""
        given_id, text, reference, solution = None, "", "", None
        try:
            given_id = fields.text_of(row, self._find(row, "id"))
            text, reference, fault = self._content(row)
            if self._with_solutions:
                solution = fields.text_of(row, self._find(row, "solution") or self._find(row, "answer"))
        except RowFault as error:
            reference, fault = "", (error.reason, error.finding)
        if row.damage and (fault is None or fault[0] == "damaged"):
            fault = ("damaged", row.damage)
        row_id = self._ids.of(given_id, text)
        if max(len(text), len(reference), len(row_id)) > limits.FIELD_CHARACTERS:
            raise row.error(
                f"a field is over the limit of {limits.FIELD_CHARACTERS:,} characters. Shorten it."
            )
        try:
            subject, level = (
                self._label(row, "subject", fields.text_of),
                self._label(row, "level", fields.level_of),
            )
        except RowFault as error:
            return Problem(row_id, text, ""), (error.reason, error.finding)
        return Problem(row_id, text, reference, subject, level, solution), fault

    def _content(self, row: Row) -> tuple[str, str, tuple[str, str] | None]:
        text_field, (source, is_solution) = self._find(row, "problem"), self._reference_field(row)
        is_id_enough = not (self._needs_text or text_field) and fields.text_of(row, self._find(row, "id"))
        # In a later row than the first, a field that is left out is an empty one.
        if not self._ids.count and not ((text_field or is_id_enough) and source):
            part = "answer" if text_field or is_id_enough else "problem"
            by_position = ", or by its position from 0" if row.sheet is not None else ""
            raise row.error(
                f"no {part} field. Name it with {part}_field under [data]{by_position}. "
                + fields.fields_found(row.fields)
            )
        reference = reference_of(row, source, is_solution=is_solution) if source else ""
        text, reference = self._with_its_parts(row, text_field, reference) if text_field else ("", reference)
        if not (text or is_id_enough):
            return text, reference, ("no_problem", "the problem is empty")
        damage = fields.lost_backslash(text_field, text, is_prose=True) or fields.lost_backslash(
            text_field, row.fields.get(text_field or ""), is_prose=True
        )
        if source and (damage := damage or damage_to_reference(row, source, is_solution=is_solution)):
            return text, reference, ("damaged", damage)
        if not reference:
            is_unmarked = is_solution and fields.text_of(row, source)
            cause = "the solution has no box and no ####, so " if is_unmarked else ""
            return text, reference, ("no_answer", f"{cause}the answer is empty")
        return text, reference, None

    def _reference_field(self, row: Row) -> tuple[str | None, bool]:
        """Returns the field that has the answer, and whether it is a solution."""
        if name := self._find(row, "answer"):
            return name, False
        solution = self._find(row, "solution")
        other = fields.find_field(row, fields.OTHER_REFERENCE, "Name one with answer_field under [data]")
        other = other or fields.lifted(row, fields.NESTED_REFERENCE)
        if not (other and self._with_parts) or (solution and "solution" in self._named):
            return solution, True
        # A solution that agrees keeps its own spelling, on which the file's hash depends.
        if (
            solution
            and isinstance(row.fields[solution], str)
            and (worked := reference_of(row, solution, is_solution=True))
        ):
            stated = (
                reference_of(row, other)
                if isinstance(fields.only_item(row.fields[other]), str | int | float)
                else ""
            )
            if not stated or verify(stated, worked):
                return solution, True
        self.has_parts = True
        return other, False

    def _with_its_parts(self, row: Row, name: str, reference: str) -> tuple[str, str]:
        def warn(message: str) -> None:
            self._warn_once("parts", str(row.error(message)))

        choices = find_choices(row, reference, self._given.choice_answer) if self._with_parts else None
        if isinstance(self._given.problem_field, list):
            names = [fields.named_field(row, each, "problem_field") for each in self._given.problem_field]
            text = joined(row, names, choices)
        else:
            adds_parts = self._with_parts and "problem" not in self._named
            text = whole_problem(row, name, choices, adds_parts=adds_parts, warn=warn)
        if text.isdecimal() and "problem" not in self._named:
            raise row.error(
                f"{name!r} is just the number {shorten(text)}. Name the problem's text with problem_field under "
                f"[data]. {fields.fields_found(row.fields)}"
            )
        question, system = message_text(row, name)
        self.has_parts = self.has_parts or choices is not None or text != question
        self.question = text.removeprefix(system).removesuffix(choices.text if choices else "").strip()
        return text, choices.reference if choices else reference

    def _label(self, row: Row, part: str, read: Callable[[Row, str | None], T]) -> T | None:
        """No verdict depends on a label, so one that was only guessed at need not be readable."""
        try:
            return read(row, self._find(row, part))
        except InputError as error:
            if part in self._named:
                raise
            self._warn_once(part, f"{error} The {part} of such rows is left out.")
            return None

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning("%s", message)

    def _find(self, row: Row, part: str) -> str | None:
        if part in self._named:
            return fields.named_field(row, self._named[part][0], f"{part}_field")
        return fields.find_field(row, self._usual[part], f"Name one with {part}_field under [data]")


class RowIds:
    """Gives a row its own id, or one made from its problem, which holds when rows are added or moved."""

    def __init__(self) -> None:
        self.count = 0
        self._made: Counter[str] = Counter()

    def of(self, given: str | None, text: str) -> str:
        self.count += 1
        if given or not text:
            return given or str(self.count - 1)
        made = text_sha256(text)[:_MADE_ID_LENGTH]
        self._made[made] += 1
        return made if self._made[made] == 1 else f"{made}-{self._made[made]}"
