"""Lists and chats that a table holds as the text of one cell."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
# Python puts commas between the items, and numpy only spaces.
_TEXTS = re.compile(rf"\[\s*+(?:(?:{_QUOTED}|None)\s*+,?\s*+)++\]")
_ITEM = re.compile(f"{_QUOTED}|None")
_RECORDS = re.compile(r"""\[\s*+[\[{]\s*+\{?['"]""")


def unpacked(cell: Any) -> Any:
    """Returns the texts or records that a cell spells as JSON or Python writes them, and else the cell itself.

    Only literals are parsed, and nothing is run. `[1, 2]` stays text, as it may be an interval.
    """
    if not isinstance(cell, str) or not (text := cell.strip()).endswith("]"):
        return cell
    is_texts = _TEXTS.fullmatch(text)
    if is_texts or _RECORDS.match(text):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        # An unknown escape keeps its backslash, with a warning that is not for the user.
        failures = suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
        with failures, warnings.catch_warnings(action="ignore"):
            return list(map(ast.literal_eval, _ITEM.findall(text))) if is_texts else ast.literal_eval(text)
    return cell
