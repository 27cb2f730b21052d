"""Reading a row's reference answer, and refusing one that a spreadsheet has changed."""

import re

from evaluator.data import fields
from evaluator.data.formats.row import Row
from evaluator.scoring.boxes import find_boxes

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
_WORD = re.compile(r"(?<![\\a-zA-Z])(?!and\b|or\b)[a-zA-Z]{2,} ")
_END_MARK = re.compile(r"####|\nA:")  # GSM8K's


def reference_of(row: Row, name: str, *, is_solution: bool = False) -> str | None:
    """Returns the row's answer, or None if it has none. An answer field may hold a worked solution too."""
    text = fields.maths_of(row, name, is_prose=is_solution) or ""
    boxes = [box for box in find_boxes(text) if box.is_usable(text)]
    *working, ending = _END_MARK.split(text)
    if working and "\n" not in ending.strip() and not (boxes and boxes[-1].start >= len(text) - len(ending)):
        return ending.strip() or None
    # Several boxes and no words are one answer, such as two roots.
    if boxes and (is_solution or len(boxes) == 1 or _WORD.search(text)):
        return boxes[-1].content(text)
    if is_solution:
        return None
    if fault := _damage(text, row):
        raise row.error(f"{name!r} is {text!r}, {fault}")
    return text or None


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
