"""Whether an output ends as it was asked to: one box, alone on the last line."""

import re

from evaluator.scoring.categories import FormatStatus
from evaluator.scoring.extraction.boxes import Box

_ENVIRONMENT = r"\{(?:equation|align|displaymath|gather)\*?\}"
_OPENERS = re.compile(rf"(?:[\s$]++|\\[\[(]|\\begin{_ENVIRONMENT}|\\displaystyle)*+")
_CLOSERS = re.compile(rf"(?:[\s$]++|\\[\])]|\\end{_ENVIRONMENT}|[.。](?!\.))*+")


def has_text_after(output: str, box: Box) -> bool:
    """Returns whether text follows a box. Closing delimiters and a full stop are not text."""
    return not _CLOSERS.fullmatch(output, box.end)


def format_status(output: str, last_box: Box | None) -> FormatStatus:
    if last_box is None:
        return "no_box"
    if not last_box.is_closed:
        return "unclosed_box"
    if not last_box.is_usable(output):
        return "empty_box"
    if has_text_after(output, last_box):
        return "text_after_box"
    line_start = max(output.rfind(line_end, 0, last_box.start) for line_end in "\n\r") + 1
    if not _OPENERS.fullmatch(output, line_start, last_box.start):
        return "text_before_box"
    box = output[last_box.start : last_box.end]
    return "valid" if output[line_start:].strip() == box and "\n" not in box else "wrapped_box"
