"""Reading problems from a file."""

from pathlib import Path

from evaluator.data import fields
from evaluator.data.problems import Problem
from evaluator.data.records import Record, read_records


def read_problems(path: Path, *, keep_unanswered: bool = False) -> list[Problem]:
    """Rows are numbered from 0 if the file has no ids."""
    problems: list[Problem] = []
    ids = RowIds()
    for record in read_records(path, _is_known):
        problem_field = fields.require_field(record, fields.PROBLEM, "Name one field problem")
        text = fields.maths_of(record, problem_field, is_prose=True)
        answer = fields.maths_of(
            record, fields.require_field(record, fields.REFERENCE, "Name one field answer")
        )
        reference = fields.final_answer(answer or "")
        if text is None or not (reference or keep_unanswered):
            raise record.error(
                f"the {'answer' if text else 'problem'} is empty. Fill it in, or remove the row."
            )
        row_id = ids.of(record)
        if earlier := ids.first_place(row_id, record):
            raise record.error(f"the id {row_id!r} is also that of {earlier}. Give each problem its own.")
        subject = fields.text_of(record, fields.find_field(record, fields.SUBJECT))
        problems.append(Problem(row_id, text, reference, subject, fields.level_of(record)))
    return problems


class RowIds:
    """The ids of a file's rows: their own, or their positions where no row has one."""

    def __init__(self) -> None:
        self._count = 0
        self._are_given: bool | None = None
        self._places: dict[str, str] = {}

    def of(self, record: Record) -> str:
        given = fields.text_of(record, fields.find_field(record, fields.ROW_ID))
        if self._are_given not in (None, given is not None):
            raise record.error("some rows have an id and some do not. Give one to every row, or to none.")
        self._are_given = given is not None
        self._count += 1
        return given or str(self._count - 1)

    def first_place(self, row_id: str, record: Record) -> str | None:
        """Where the id stood before, if it did."""
        earlier = self._places.get(row_id)
        self._places.setdefault(row_id, record.place)
        return earlier


def _is_known(name: str) -> bool:
    return fields.is_among(name, fields.ROW_ID, fields.PROBLEM, fields.REFERENCE)
