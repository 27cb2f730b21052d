"""Reading problems from a file."""

from dataclasses import dataclass, field
from pathlib import Path

from evaluator.contract.schema import FileLayout
from evaluator.data import fields
from evaluator.data.bad_rows import BadRow, describe_rows, warn_of_rows
from evaluator.data.formats import limits
from evaluator.data.formats.reading import read_rows
from evaluator.data.formats.row import Row, RowFault
from evaluator.data.problems.choices import find_choices
from evaluator.data.problems.problem import Problem
from evaluator.data.problems.problem_parts import joined, message_text, whole_problem
from evaluator.data.problems.references import damage_to_reference, reference_of
from evaluator.data.resolver import FieldResolver, RowIds
from evaluator.data.summary_rows import without_summaries
from evaluator.errors import InputError, shorten
from evaluator.scoring.judging.judge import verify

# The key of [data] that names each part's field.
_KEYS = {part: f"{part}_field" for part in ("id", "problem", "solution", "subject", "level")} | {
    "reference": "answer_field"
}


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

    def raise_if_bad_rows(self, bad_rows: str | None, setting: str = "data.bad_rows") -> None:
        """Refuses the file for its bad rows, unless the setting says what to do with them."""
        if self.bad_rows and bad_rows not in ("drop", "keep"):
            can_keep = any(row.reason == "damaged" and row.problem.reference for row in self.bad_rows)
            keep = ', or to "keep" to take damaged ones as they are' if can_keep else ""
            raise self.refusal(f'Fix these rows, or set {setting} to "drop"{keep}')
        warn_of_rows(self.path, self.bad_rows)
        warn_of_rows(self.path, self.kept_rows, "kept as they are")


def read_problems(
    path: Path,
    given: FileLayout | None = None,
    *,
    with_solutions: bool = False,
    with_parts: bool = True,
    needs_text: bool = True,
) -> ProblemFile:
    """Returns the sound rows and the bad ones, which are the caller's to refuse or to record.

    Without `with_parts`, only the usual fields are read, as a manifest may ask.
    Without `needs_text`, a row may have only an id and an answer.
    """
    given, found = given or FileLayout(), ProblemFile(path)
    reader = _RowReader(given, with_solutions, with_parts, needs_text)
    places: dict[str, str] = {}
    rows = read_rows(path, reader.columns, limits.PROBLEM_FILE_BYTES, with_damaged=True)
    for row in without_summaries(rows, reader.columns):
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
    if not (found.problems or found.bad_rows):
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    if not found.problems:
        if found.bad_rows[0].reason == "no_field":  # Every row would say the same.
            del found.bad_rows[1:]
        raise found.refusal("No row is usable")
    found.has_parts = reader.has_parts
    return found


class _RowReader:
    """Reads a problem from each row."""

    def __init__(self, given: FileLayout, with_solutions: bool, with_parts: bool, needs_text: bool) -> None:
        self._needs_text = needs_text
        self._given, self._with_solutions, self._with_parts = given, with_solutions, with_parts
        named = {part: getattr(given, key) for part, key in _KEYS.items()}
        self._fields = FieldResolver(
            fields.USUAL | {"problem": (*fields.PROBLEM, ("instruction",), ("input",), ("messages",))},
            {part: [name] if isinstance(name, str) else name for part, name in named.items() if name},
            {part: f"{key} under [data]" for part, key in _KEYS.items()},
        )
        self.columns = self._fields.columns(
            "problem", "reference", "other_reference", "solution", "id", "label", rows_field=given.rows_field
        )
        self._ids, self.has_parts = RowIds(), False
        self.question = ""  # of the last row that was read

    def read(self, row: Row) -> tuple[Problem, tuple[str, str] | None]:
        """Returns the row's problem, as far as it can be read, and its fault with the reason for it."""
        given_id, text, reference, solution = None, "", "", None
        fields.unnest_question(row)
        try:
            given_id = self._fields.text(row, "id")
            text, reference, fault = self._content(row)
            if self._with_solutions:
                worked = self._fields.find(row, "solution") or self._fields.find(row, "reference")
                solution = (
                    None
                    if worked and self._given.answer_list and isinstance(row.fields[worked], list)
                    else fields.text_of(row, worked)
                )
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
            subject, level = self._fields.labels(row)
        except RowFault as error:
            return Problem(row_id, text, ""), (error.reason, error.finding)
        return Problem(row_id, text, reference, subject, level, solution), fault

    def _content(self, row: Row) -> tuple[str, str, tuple[str, str] | None]:
        text_field, (source, is_solution) = self._fields.find(row, "problem"), self._reference_field(row)
        if label := self._fields.label_field(row, source):
            source, is_solution = label, False
        is_id_enough = not (self._needs_text or text_field) and self._fields.text(row, "id")
        # In a later row than the first, a field that is left out is an empty one.
        if not self._ids.count and not ((text_field or is_id_enough) and source):
            part = "answer" if text_field or is_id_enough else "problem"
            by_position = ", or by its position from 0" if row.sheet is not None else ""
            raise row.error(
                f"no {part} field. Name it with {part}_field under [data]{by_position}. "
                + fields.fields_found(row.fields)
            )
        reference = (
            reference_of(row, source, is_solution=is_solution, answer_list=self._given.answer_list)
            if source
            else ""
        )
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
        if name := self._fields.find(row, "reference"):
            return name, False
        solution = self._fields.find(row, "solution")
        other = self._fields.other_reference_field(row)
        if not (other and self._with_parts) or (solution and "solution" in self._fields.named):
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
            self._fields.warn("parts", str(row.error(message)))

        choices = find_choices(row, reference, self._given.choice_answer) if self._with_parts else None
        if isinstance(self._given.problem_field, list):
            names = [fields.named_field(row, each, "problem_field") for each in self._given.problem_field]
            text = joined(row, names, choices)
        elif not self._with_parts:
            text = message_text(row, name)[0]
        else:
            adds_parts = "problem" not in self._fields.named
            text = whole_problem(row, name, choices, adds_parts=adds_parts, warn=warn)
        if text.isdecimal() and "problem" not in self._fields.named:
            raise row.error(
                f"{name!r} is just the number {shorten(text)}. Name the problem's text with problem_field under "
                f"[data]. {fields.fields_found(row.fields)}"
            )
        question, system = message_text(row, name)
        self.has_parts = self.has_parts or choices is not None or text != question
        self.question = text.removeprefix(system).removesuffix(choices.text if choices else "").strip()
        return text, choices.reference if choices else reference
