"""Reading a row's reference answer, and refusing one that a spreadsheet has changed."""

import re

from evaluator.data.formats.row import Row
from evaluator.data.rows import fields
from evaluator.scoring.judging.answer_lists import stored_list
from evaluator.scoring.judging.references import marked_answer

_MONTH = (
    r"(?:jan|feb|m[aä]r|mrz|apr|ma[yi]|ju[nl]|aug|sep|o[ck]t|nov|de[cz]"
    r"|ene|gen|fév|a[bv]r|ago|ott|d[ié]c)[a-z]{0,6}\.?"
)
_DATE = re.compile(
    rf"\d\d?(?:[-/]|\. ?){_MONTH}(?:[-/ ]\d{{2,4}})?|{_MONTH}[-/]\d\d?"
    r"|\d\d?月\d\d?日|\d\d?:\d\d:00(?: [AP]M)?"
    r"|(?:(?:19|20)\d\d(?:-\d\d-\d\d|/\d\d?/\d\d?)|\d\d?(?:/\d\d?/(?:19|20)?|\.\d\d?\.(?:19|20))\d\d)"
    r"(?:[ T]\d\d?:\d\d(?::[\d.]+)?)?",
    re.IGNORECASE,
)
_SPREADSHEET_ERROR = re.compile(r"#(?:NAME\?|VALUE!|DIV/0!|REF!|NUM!|N/A)|Err:5\d\d")
_ROUNDED = re.compile(r"-?\d[.,]\d{2,}E\+(?:1[1-9]|[2-9]\d|\d{3})")
# A comma between digits that does not set off thousands.
_DECIMAL_COMMA = re.compile(r"-?(?![1-9]\d{0,2},\d{3}(?!\d))(?:\d+|\d{1,3}(?:[. ]\d{3})+),\d+ ?[^\d,;]{0,12}")


def reference_of(row: Row, name: str, *, is_solution: bool = False, answer_list: str | None = None) -> str:
    """Returns the row's answer, or "" if it has none. An answer field may hold a worked solution too."""
    if isinstance(items := fields.only_item(row.fields[name]), list) or (
        answer_list == "all" and _is_list(row, name)
    ):
        if answer_list is None or is_solution:
            raise row.fault(
                "unreadable",
                f'{name!r} is a list. Set data.answer_list to "all" if its items are the parts of one answer, '
                'or to "any" if each is a right answer.',
            )
        items = items if isinstance(items, list) else row.fields[name]
        texts = [reference_of(Row(row.path, row.place, {name: item}), name) for item in items]
        return stored_list(answer_list, texts)
    text = fields.text_of(row, name) or ""
    marked = marked_answer(text, is_solution=is_solution)
    return marked if marked is not None else "" if is_solution else text


def _is_list(row: Row, name: str) -> bool:
    return isinstance(row.fields[name], list) and len(row.fields[name]) > 1


def damage_to_reference(row: Row, name: str, *, is_solution: bool = False) -> str | None:
    """Returns what to say if the field is readable, but probably not what its author wrote."""
    if isinstance(fields.only_item(row.fields[name]), list):
        return None
    if lost := fields.lost_backslash(name, row.fields[name], is_prose=is_solution):
        return lost
    text = fields.text_of(row, name) or ""
    fault = None if is_solution else _damage(text, row)
    return fault and f"{name!r} is {text!r}, {fault}"


def may_have_decimal_comma(reference: str) -> bool:
    return _DECIMAL_COMMA.fullmatch(reference) is not None


def _damage(text: str, row: Row) -> str | None:
    if _DATE.fullmatch(text):
        return f"a date or time, as a spreadsheet makes of 1/2 or 1:2. {fields.RETYPE} Put a real one in \\text{{}}."
    if _SPREADSHEET_ERROR.fullmatch(text):
        return f"a spreadsheet's error. {fields.RETYPE}"
    if row.sheet is not None and _ROUNDED.fullmatch(text):
        return f"a long number that a spreadsheet has rounded. {fields.RETYPE}"
    # Spreadsheets write semicolons exactly where the comma is the decimal mark.
    if row.sheet is not None and row.sheet.delimiter == ";" and may_have_decimal_comma(text):
        return "which may have a decimal comma. Write a point, or for a list a space after the comma."
    return None
