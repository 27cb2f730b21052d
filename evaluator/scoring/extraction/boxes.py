r"""Finding `\boxed{...}` in an output, in one pass."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from evaluator.scoring.extraction.last_number import DASHES, GROUPED_DIGITS

_OPENING = r"\\(?:boxed|fbox)(?![a-zA-Z])(?:\s{0,20}+(?P<brace>\{)|[ ]{0,20}+)"
_OUTSIDE_A_BOX = re.compile(f"(?P<box>{_OPENING})")
_INSIDE_A_BOX = re.compile(
    r"(?:[^{}\\]++|\{[^{}\\]*+\})++"  # text and plain groups, which change no depth
    rf"|(?P<box>{_OPENING})|(?P<open>\{{+)|(?P<close>\}}+)|\\[{{}}]|\\\\(?=[{{}}\\])"
)
_LONGEST_EMPTY = 200
_DEEPEST_BOXES = 10_000
_GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,50}\}){0,50}+\}){1,100}+\}"
_COMMAND = (
    rf"\\(?:pi|infty)(?![a-zA-Z])|[π∞]|\\[dt]?frac(?: ?(?:{_GROUP}|[0-9])){{2}}"
    rf"|(?:\\sqrt(?:\[[0-9]\])?|√) ?(?:{_GROUP}|[0-9]++|[a-z](?![a-zA-Z])|\([^()\n]{{1,50}}\))"
    rf"|\\(?:sin|cos|tan|ln|log|overline|binom)(?![a-zA-Z])(?: ?(?:{_GROUP}|[0-9]++))*+"
)
_LETTER = r"(?![aI] [a-z])[a-zA-Z](?![a-zA-Z'])"
_NUMBER = rf"{GROUPED_DIGITS}(?:\.[0-9]++)?|[0-9]++(?:[.,:][0-9]++){{0,9}}|\.[0-9]++"
_MARK = rf"[_^](?:{_GROUP}|-?[0-9]++|[a-zA-Z]|\\[a-zA-Z]++)|!(?=[ ]?[-+*/$\\0-9])|\\?%|[⁰¹²³⁴⁵⁶⁷⁸⁹⁻°]"
_BRACKETS = r"\((?=[^()\n]{0,50}[0-9])(?:(?![a-zA-Z]{3})[^()\n]|(?<=\\)[a-zA-Z]++){1,50}+\)"
_FACTOR = rf"(?:{_NUMBER}|{_COMMAND}|{_LETTER}|{_BRACKETS})(?:{_MARK}){{0,3}}+"
_OPERATOR = rf"[+*/=×·{DASHES}]|\\(?:times|cdot|pm|div)(?![a-zA-Z])"
# Without braces, a box holds all the maths that follows it on its line, up to a word or a stop.
_BARE = re.compile(
    rf"[{DASHES}]?{_FACTOR}(?:(?: ?(?:{_OPERATOR}) ?[{DASHES}]?| (?=[\\π√]))?{_FACTOR}){{0,30}}+"
)
_STYLE = r"q?quad|text(?:bf|rm|it)?|math(?:bf|rm|it)|displaystyle|boxed"
_SPACING = rf"(?:[\s{{}}$~]|\\[,;:! ]|\\(?:{_STYLE})(?![a-zA-Z]))*+"
# Nothing, or the placeholder that a prompt showed.
_PLACEHOLDER = (
    r"(?i:[<\[]?(?:(?:your|the|final|insert|put)(?:\\?[ _])?){0,3}answer(?:(?:\\?[ _])?(?:goes )?here)?[>\]]?)"
    r"|\.{2,}|…|\\[lc]?dots|\?++|(?:\\?_)++|\\phantom\{[^{}]{0,50}\}"
)
_EMPTY = re.compile(rf"{_SPACING}(?:{_PLACEHOLDER})?{_SPACING}")


class Box(NamedTuple):
    start: int
    end: int
    content_start: int
    content_end: int
    is_closed: bool = True

    def is_usable(self, output: str) -> bool:
        is_long = self.content_end - self.content_start > _LONGEST_EMPTY
        return self.is_closed and (
            is_long or not _EMPTY.fullmatch(output, self.content_start, self.content_end)
        )

    def content(self, output: str) -> str:
        return output[self.content_start : self.content_end].strip()


class _OpenBox(NamedTuple):
    start: int
    content_start: int
    depth: int  # of the braces around it


def find_boxes(output: str) -> Iterator[Box]:
    """Boxes in the order in which they close, and then the last one opened, if it never does."""
    # The start of each open box, of its content, and the brace depth around it.
    unclosed: deque[_OpenBox] = deque(maxlen=_DEEPEST_BOXES)
    depth = position = last_end = 0
    last_brace = output.rfind("}")
    while found := (_INSIDE_A_BOX if unclosed else _OUTSIDE_A_BOX).search(output, position):
        position = found.end()
        if found["brace"]:
            if position > last_brace:  # Nothing from here on can close, so only the last opening matters.
                start = max(found.start(), output.rfind("\\boxed{"))
                unclosed.append(_OpenBox(start, output.index("{", start) + 1, depth))
                break
            unclosed.append(_OpenBox(found.start(), position, depth))
            depth += 1
        elif found["box"]:
            if bare := _BARE.match(output, position):
                position = last_end = bare.end()
                yield Box(found.start(), position, bare.start(), position)
            elif position == len(output):
                unclosed.append(_OpenBox(found.start(), position, depth))
        elif found["open"]:
            depth += len(found[0])
        elif found["close"]:
            depth_before = depth
            depth = max(0, depth - len(found[0]))
            while unclosed and unclosed[-1].depth >= depth:
                start, content_start, around = unclosed.pop()
                last_end = found.start() + depth_before - around
                yield Box(start, last_end, content_start, last_end - 1)
    if unclosed and unclosed[-1].start >= last_end:
        yield Box(unclosed[-1].start, len(output), unclosed[-1].content_start, len(output), is_closed=False)
