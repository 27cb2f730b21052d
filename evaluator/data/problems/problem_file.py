"""Reading problems from a file."""

from collections.abc import Collection, Container
from dataclasses import dataclass, field, replace
from pathlib import Path

from evaluator.contract.schema import FileLayout
from evaluator.data.formats.reading import RowFile
from evaluator.data.problems.problem import Problem
from evaluator.data.rows.bad_rows import BadRow, describe_rows, warn_of_rows
from evaluator.data.rows.problem_row import ProblemReader, RowIds, plain_id
from evaluator.data.rows.resolver import FieldResolver
from evaluator.errors import InputError, shorten
from evaluator.scoring.judging.references import unreadable

_MOST_REFERENCES_TRIED = 200


@dataclass
class ProblemFile:
    path: Path
    problems: list[Problem] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    kept_rows: list[BadRow] = field(default_factory=list)  # These are damaged, and among the problems too.
    has_parts: bool = False  # Some row was read from more than its usual fields.
    encoding: str | None = None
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
    listed_ids: Container[str] = (),
) -> ProblemFile:
    """Returns the sound rows and the bad ones, which are the caller's to refuse or to record.

    Without `needs_text`, a row may have only an id and an answer. The ids that a manifest lists keep their spelling.
    """
    given = given or FileLayout()
    found = ProblemFile(path)
    file = RowFile(path)
    resolver = FieldResolver(given)
    ids = RowIds()
    places = dict[str, str]()
    reader = ProblemReader(resolver, with_solutions=with_solutions, with_parts=with_parts)
    for row in resolver.rows(file, needs=("problem", "reference") if needs_text else ("reference",)):
        problem, question, fault = reader.read(row)
        is_id_enough = not needs_text and problem.row_id and not resolver.find(row, "problem")
        if not (problem.text or is_id_enough or (fault and fault.reason not in ("no_answer", "damaged"))):
            fault = (
                fault
                if fault and fault.reason == "damaged"
                else row.fault("no_problem", "the problem is empty")
            )
        own_id = problem.row_id if problem.row_id in listed_ids else plain_id(problem.row_id)
        problem = replace(problem, row_id=ids.of(own_id, problem.text))
        is_kept = fault and fault.reason == "damaged" and given.bad_rows == "keep" and problem.reference
        if (fault is None or is_kept) and (earlier := places.get(problem.row_id)):
            fault = row.fault("repeated_id", f"the id {problem.row_id!r} is also that of {earlier}")
            is_kept = False
        if fault:
            bad = BadRow(row.place, problem, fault.reason, fault.finding)
            (found.kept_rows if is_kept else found.bad_rows).append(bad)
        if fault is None or is_kept:
            places[problem.row_id] = row.place
            found.problems.append(problem)
            found.questions[problem.row_id] = question
    if not (found.problems or found.bad_rows):
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    if not found.problems:
        if found.bad_rows[0].reason == "no_field":  # Every row would say the same.
            del found.bad_rows[1:]
        raise found.refusal("No row is usable")
    found.has_parts = reader.has_parts
    found.encoding = file.encoding
    return found


def require_readable(
    path: Path, problems: Collection[Problem], field_setting: str, keep_setting: str
) -> None:
    """Refuses a file in which most references cannot be read, as it would score about 0% for any model."""
    tried = list(problems)[:: 1 + len(problems) // _MOST_REFERENCES_TRIED]
    faults = [(problem, fault) for problem in tried if (fault := unreadable(problem.reference))]
    if 2 * len(faults) > len(tried):
        problem, fault = faults[0]
        raise InputError(
            f"{path}: most references cannot be read, such as {shorten(problem.reference)!r} ({fault}). Correct them, "
            f"or name another field with {field_setting}. To accept only the very same text, use {keep_setting}."
        )
