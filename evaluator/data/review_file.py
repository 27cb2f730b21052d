"""The CSV file that `review` writes, and that `rescore --verdicts` reads as a spreadsheet has saved it."""

import csv
import re
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, fields
from io import StringIO
from pathlib import Path

from evaluator.data.formats.headers import Columns
from evaluator.data.formats.reading import NoRows, read_rows
from evaluator.data.formats.row import Damaged, Row
from evaluator.data.rows.fields import plain_name
from evaluator.errors import InputError, shorten
from evaluator.scoring.judging.corrections import Case, Correction, Corrections, as_cell
from evaluator.util.files import new_file

VERDICTS = {"right": True, "wrong": False}
# A spreadsheet may read anything else as a formula, a number, a date or a truth value.
_STAYS_TEXT = re.compile(
    r"(?:0|[1-9][0-9]{0,10}|)\Z|\\"
    r"|(?!(?:true|false)\s*\Z|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*[0-9])[^\W\d_]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ReviewRow:
    run: str
    row_id: str
    problem: str
    reference: str
    answer: str
    doubt: str
    verdict: str = ""
    reason: str = ""
    by: str = ""

    @property
    def case(self) -> Case:
        return Case.of(self.problem, self.row_id, self.reference, self.answer)


_COLUMNS = [each.name for each in fields(ReviewRow)]


def write_review(path: Path, rows: Iterable[ReviewRow]) -> None:
    with new_file(path) as file:
        file.write(_as_csv(rows))


def _as_csv(rows: Iterable[ReviewRow]) -> bytes:
    """Returns the rows as a CSV file."""
    # Every cell is quoted, so that a spreadsheet that also splits at semicolons finds no formula inside one.
    text = StringIO()
    cells = (
        [cell if _STAYS_TEXT.match(cell) else f"'{cell}" for cell in map(as_cell, astuple(row))]
        for row in rows
    )
    csv.writer(text).writerow(_COLUMNS)
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(cells)
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel takes it for another encoding.


def read_review(path: Path) -> dict[str, ReviewRow]:
    """Returns the rows that have a verdict, by their place in the file."""
    try:
        rows = list(read_rows(path, Columns(lambda name: plain_name(name) in _COLUMNS)))
    except NoRows:
        return {}
    return {row.place: review for row in rows if (review := _review_row(row))}


def corrections_of(path: Path, rows: dict[str, ReviewRow]) -> Corrections:
    first: dict[Case, str] = {}
    for place, row in rows.items():
        if rows[earlier := first.setdefault(row.case, place)].verdict != row.verdict:
            raise InputError(
                f"{path}, {place}: it contradicts {earlier}, on the same answer. Give both one verdict."
            )
    verdicts = {
        case: Correction(VERDICTS[rows[at].verdict], rows[at].reason, rows[at].by)
        for case, at in first.items()
    }
    return Corrections(verdicts, f"verdicts{path.suffix.lower()}", path.read_bytes())


def merged_corrections(by_name: Mapping[str, Corrections]) -> Corrections:
    """Returns the verdicts of all the names together, and refuses two that contradict each other."""
    verdicts: dict[Case, Correction] = {}
    for name, corrections in by_name.items():
        for case, correction in corrections.verdicts.items():
            if verdicts.setdefault(case, correction).is_right != correction.is_right:
                raise InputError(
                    f"{name} has another verdict on the answer {shorten(case.answer)!r} than an earlier run. "
                    "Apply one file to both, with `rescore --verdicts`."
                )
    for corrections in by_name.values():
        if len(corrections.verdicts) == len(verdicts):
            return corrections
    rows = (
        ReviewRow(
            run="",
            doubt="",
            verdict="right" if correction.is_right else "wrong",
            reason=correction.reason,
            by=correction.by,
            **case._asdict(),
        )
        for case, correction in verdicts.items()
    )
    return Corrections(verdicts, "verdicts.csv", _as_csv(rows))


def _review_row(row: Row) -> ReviewRow | None:
    values = {plain_name(name): value for name, value in row.fields.items()}
    if missing := [name for name in ("reference", "answer", "verdict") if name not in values]:
        raise row.error(f"there is no column {missing[0]}. Keep the columns that `review` wrote.")
    if any(row.ends_before(name) for name in row.fields if plain_name(name) == "answer"):
        raise row.error("the row is cut off. Save the file again.")
    cells = {
        name: "" if values.get(name) is None else str(values[name]).removeprefix("'") for name in _COLUMNS
    }
    if not (verdict := cells["verdict"].strip().lower()):
        return None
    if verdict not in VERDICTS:
        raise row.error(
            f"the verdict is {shorten(cells['verdict'])!r}. Write right or wrong, or leave it empty."
        )
    for name in _COLUMNS:
        if isinstance(damaged := values.get(name), Damaged):
            raise row.error(f"its {name} is {damaged.cause}. Write it as text, after an apostrophe.")
    if not (cells["answer"].strip() and (cells["problem"].strip() or cells["row_id"].strip())):
        raise row.error("a verdict needs its answer, and its problem or row_id. Restore them.")
    return ReviewRow(
        **cells | {"verdict": verdict, "reason": cells["reason"].strip(), "by": cells["by"].strip()}
    )


def stored_corrections(folder: Path, stored: dict[str, str] | None) -> Corrections:
    """Reads the file that a run's record names, if it names one."""
    if not stored:
        return Corrections()
    path = folder / Path(stored["file"]).name
    corrections = corrections_of(path, read_review(path))
    if corrections.sha256 != stored["sha256"]:
        raise InputError(
            f"{path} has been altered. Restore it, and apply new verdicts with `rescore --verdicts`."
        )
    return corrections
