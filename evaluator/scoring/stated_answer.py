"""The fallback `stated_answer`: what an output says that its answer is."""

import re
from collections import deque
from collections.abc import Iterator

from evaluator.verifier.values.answers import read
from evaluator.verifier.values.types import Words

Span = tuple[int, int]

_MOST_TRIED = 16
_LONGEST_PHRASE = 4
_LOOK_AHEAD = 40
_TAGS = re.compile(
    r"<answer>((?:(?!<answer>).){1,2000}?)</answer>"
    r'|"(?:final_)?answer": ?(?:"((?:[^"\\]|\\.){1,2000}+)"|([-0-9.]{1,99}))',
    re.DOTALL | re.IGNORECASE,
)
_HASHES = re.compile(r"(?<!#)####(?!#)")
_PHRASE = re.compile(
    r"answer(?:(?: to (?:the|this) (?:problem|question))? (?:is|(?:would|will) be)\b|s are\b"
    r"|s?[*_ ]{0,4}+[:：]|(?:(?<=final answer)|(?<=\*\*answer)|(?<=# answer))[*_ ]{0,4}+(?=\n))|答案[是为:：]",
    re.IGNORECASE,
)
_LEAD = re.compile(
    r"(?:[\s:：*_]++|(?:the )?(?:final |correct )?answer is\b|(?:approximately|exactly|equal to) )*+",
    re.IGNORECASE,
)
# A statement runs to the end of its sentence or line, but not out of a formula.
_STATEMENT = re.compile(
    r"(?:\$\$[^$]{1,2000}+\$\$|\\\[.{1,2000}?\\\]|\\begin\{.{1,2000}?\\end\{|\{[^{}\n]{0,200}+\}|\\."
    r"|(?![.。!](?:\s++[A-Z]|\s*+\n)|,? (?:because|since|which|as|so|I hope) |</?[a-z_|]{3,20}>)[^\n]){1,2000}+",
    re.DOTALL,
)
_WRAPPED = re.compile(r"(?:\$\$?|\\[\[(])\s*+((?:[^$]|(?<=\\)\$)+?)\s*(?:\$\$?|\\[\])])")
_OPENS_WITH_WORDS = re.compile(r"[A-Za-z']{1,20},? [A-Za-z]{2,20}\b|[A-Za-z']{3,20},? ")


def stated_span(output: str, *, prefers_first: bool) -> Span | None:
    """Finds the answer in `<answer>` tags or JSON, after the first `####`, or after "answer:" or "answer is"."""
    for found in _in_order(_TAGS.finditer(output), prefers_first):
        start, end = found.span(found.lastindex or 0)
        span = _trimmed(output, _skip(output, start), end)
        if span and _is_statement(output, span):
            return span
    for found in _in_order(_HASHES.finditer(output), prefers_first=True):
        span = _statement(output, found.end())
        # Markdown's headings start the same way.
        if span and _is_value(output, span) and not output.startswith(". ", span[1]):
            return span
    for found in _in_order(_PHRASE.finditer(output), prefers_first):
        span = _statement(output, found.end())
        if span and _is_statement(output, span):
            return span
    return None


def _in_order(matches: Iterator[re.Match[str]], prefers_first: bool) -> list[re.Match[str]]:
    if prefers_first:
        return [found for _, found in zip(range(_MOST_TRIED), matches, strict=False)]
    return list(reversed(deque(matches, maxlen=_MOST_TRIED)))


def _skip(output: str, position: int) -> int:
    lead = _LEAD.match(output, position)
    return lead.end() if lead else position


def _statement(output: str, position: int) -> Span | None:
    found = _STATEMENT.match(output, _skip(output, position))
    return _trimmed(output, *found.span()) if found else None


def _trimmed(output: str, start: int, end: int) -> Span | None:
    """Leaves out a full stop, emphasis, and the delimiters of a single formula."""
    end = start + len(output[start:end].rstrip("*_.。 \t\r\n"))
    wrapped = _WRAPPED.fullmatch(output, start, end)
    if wrapped and "\\(" not in wrapped[1]:
        start, end = wrapped.span(1)
    is_placeholder = output[start:end].strip("$<>").lower() in ("", "answer")
    return None if is_placeholder else (start, end)


def _is_statement(output: str, span: Span) -> bool:
    """What cannot be read is still the answer, unless it is a sentence."""
    return _is_value(output, span) or not _OPENS_WITH_WORDS.match(output, *span)


def _is_value(output: str, span: Span) -> bool:
    """A few words are a value only where they end the output, or are set as maths."""
    text = output[slice(*span)]
    value = read(text).value
    if isinstance(value, Words) and "\\" not in text:
        is_last = not any(map(str.isalnum, output[span[1] : span[1] + _LOOK_AHEAD]))
        return is_last and len(value.words) <= _LONGEST_PHRASE and not any(map(str.isdigit, value.words[2:]))
    return value is not None
