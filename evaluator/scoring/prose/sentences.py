"""Cutting prose into sentences, and finding the formulas in each, with or without LaTeX's delimiters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from evaluator.scoring.extraction.last_number import DASHES, GROUPED_DIGITS

FORMULA = "\ue000"  # stands for each character of a formula in a sentence's `words`

_CODE = re.compile(
    r"```(?P<prose>json|latex|math|markdown)?.*?(?:```|\Z)|\[asy\].*?(?:\[/asy\]|\Z)|<<[^<>\n]{1,80}>>",
    re.DOTALL,
)
_MARKUP = re.compile(
    r"</?[A-Za-z_|][\w|]{0,20}(?: /)?>|&nbsp;"
    r"|\\boxed\w*+(?: ?\{(?:[^{}]|\{[^{}]{0,50}+\}){0,100}+\})?"  # Usable boxes are read elsewhere.
)
_DELIMITED = re.compile(
    r"\$\$(?P<a>[^$]{1,2000}+(?:(?<=\\)\$[^$]{1,200}+){0,9})\$\$"
    r"|\\\[(?P<b>(?:[^\\]++|\\[^\[\]]){1,2000}+)(?:\\\]|\Z)"
    r"|\\\((?P<c>(?:[^\\]++|\\[^()]){1,2000}+)(?:\\\)|\Z)"
    r"|\\begin\{(?:align|equation|gather|eqnarray)\*?\}"
    r"(?P<d>(?:[^\\]++|\\(?!end\{[age]|begin\{[age]).){1,2000}+)\\end\{\w++\*?\}"
    r"|\$(?<!\\\$)(?P<e>(?:[^$\\\n]++|\\.){1,400}+)\$(?!\d)",
    re.DOTALL,
)
# Two dollar signs with a word between them are money.
_MONEY = re.compile(r"\d[\d,.]*+(?:\*\*|[^\\{}]*?(?:\s[A-Za-z]{2,}\b|\s\Z))|[^\\]*[A-Za-z]{2} [A-Za-z]{3}")

_GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,50}+\}){0,100}+\}){0,200}+\}"
_NUMBER = (
    r"\d{1,3}(?:\.\d{3}){2,}+(?:,\d++)?|\d++ (?=[1-9]/[2-9]\b|\d\d?/\d\d\b)\d++/\d++|\d\d?(?:,\d\d)++,\d{3}(?!\d)"
    rf"|{GROUPED_DIGITS}(?:\.\d++)?|\d++(?:[.,:]\d++|\.(?=\\))*+(?:[eE][-+]?\d++)?|(?<![\w.])\.\d++"
)
_SCALE = r"(?i: (?:hundred|thousand|lakh|crore|dozen|[a-z]{1,6}ill(?:i[oa]|ó|õ)\w{0,5}))\b|[百千万萬亿億]"
_BRACKETS = (
    r"[(\[](?=[^()\n]{0,60}[\d+,-])"
    r"(?:(?![A-Za-z]{3}|[一-鿿])[^()\[\]\n]|(?<=\\)[A-Za-z]++|sqrt|\([^()\n]{1,30}\)){1,80}+[)\]]"
)
_FACTOR = (
    rf"(?:(?:{_NUMBER})(?:{_SCALE})*+|\\(?!text|q?quad)[A-Za-z]++(?:\[\d\])?(?: ?{_GROUP})*+|{_BRACKETS}"
    rf"|[πθλα-γ∞√½⅓⅔¼¾]"
    r"|(?<![A-Za-z'’])(?:sqrt|sin|cos|tan|log|ln|pi|[A-Za-z])(?![^\W\d_一-鿿]|['’]\w))"
    rf"(?:[_^](?:{_GROUP}|-?\d++|[A-Za-z]|\\[A-Za-z]++|{_BRACKETS})|!(?= ?[-+*/=])|\\?%|[⁰¹²³⁴-⁹⁻°]){{0,3}}+"
)
_CURRENCY = r"(?:\\?\$|[€£¥₹])?"
_SIGN = rf"(?:(?<![A-Za-z\d)\]}}%{DASHES}])[{DASHES}±]|(?<== )[{DASHES}] )?"
_OPERATOR = (
    rf"(?<=\d )x(?= \$?\d)|[<>]=|[+/=<>≤≥≈×·÷±{DASHES}]|\*(?!\*)"
    r"|\\(?:times|cdot|pm|div|approx|[lg]eq?)(?![A-Za-z])"
)
_TERM = rf"{_CURRENCY}{_FACTOR}(?:(?: (?=\\(?!text)|[π√]))?{_FACTOR}){{0,12}}+"
_BARE = re.compile(rf"{_SIGN}{_TERM}(?: ?(?:{_OPERATOR}) ?[{DASHES}]?{_TERM}){{0,40}}+")
_IS_MATHS = re.compile(r"[\d\\π∞½⅓⅔¼¾=+^]")
# These numbers only count steps, lines or places.
_COUNTER = re.compile(
    r"\d(?<!\d\d)(?:\d*+(?:st|nd|rd|th)\b|(?:(?<=(?i:step|case|part) \d)|(?<=(?i:figure) \d)|(?<=(?i:quation) \d)"
    r"|(?<=(?i:quation) \(\d))\d?\b)"
)
_BULLET = re.compile(r"\n[ \t#*-]{0,12}+\(?\d{1,2}[.)](?=\s+\S)")
# A line that introduces a formula runs on into it. A search is much faster if it starts with a plain character.
_BREAK = re.compile(
    r"[.!?。！？；\n](?:(?<=[。！？；])|(?<=[.!?])(?<!\b[A-Z][a-z].)(?<!\\.)(?!(?<=!) ?[-+*/=])"
    r"[*)\"]{0,3}(?=\s|\Z)|(?<=\n))"
)
_INTRODUCES = re.compile(r"(?:[:：]|\b(?:is|are|be|to|as))\**\s*\Z")
_OPENS_WITH_MATHS = re.compile(rf"\s*+[*_]{{0,2}}(?:{FORMULA}|[-$(]?\d(?!\d?[.)] )|\\|[A-Za-z] ?=)")


class Formula(NamedTuple):
    """`start` and `end` take in its delimiters, and `span` does not."""

    start: int
    end: int
    span: tuple[int, int]
    is_bare: bool


@dataclass(frozen=True)
class Sentence:
    """Formulas without delimiters are slow to find, so a sentence is searched for them only when asked."""

    start: int
    plain: str  # its text, with code, markup and the delimited formulas masked
    delimited: list[Formula]
    is_ended: bool  # by punctuation or a line break

    @property
    def end(self) -> int:
        return self.start + len(self.plain)

    @cached_property
    def formulas(self) -> list[Formula]:
        found = (each for each in _BARE.finditer(self.plain) if _IS_MATHS.search(each[0]))
        spans = ((self.start + each.start(), self.start + each.end()) for each in found)
        return sorted([*self.delimited, *(Formula(*span, span, True) for span in spans)])

    @cached_property
    def words(self) -> str:
        """The sentence's text with all formulas masked."""
        return _masked(self.plain, self.formulas, self.start)

    def between(self, start: int, end: int | None = None) -> str:
        return self.words[max(0, start - self.start) : None if end is None else end - self.start]


def sentences(text: str, start: int = 0, end: int | None = None) -> Iterator[Sentence]:
    """Yields those that hold anything. Positions are in the whole text."""
    masked = _MARKUP.sub(
        _blank, _CODE.sub(lambda code: code[0] if code["prose"] else _blank(code), text[start:end])
    )
    waiting = list(_delimited(masked, start))
    masked = _masked(masked, waiting, start)
    masked = _BULLET.sub(lambda found: "\n" + _blank(found)[1:], "\n" + _COUNTER.sub(_blank, masked))[1:]
    waiting.reverse()
    begin = 0
    for stop in chain((each.end() for each in _BREAK.finditer(masked)), [len(masked) + 1]):
        said = masked[begin:stop]
        if (
            said[-1:] == "\n"
            and _INTRODUCES.search(said.rstrip()[-8:])
            and _OPENS_WITH_MATHS.match(masked, stop)
        ):
            continue
        formulas = []
        while waiting and waiting[-1].start < start + stop:
            formulas.append(waiting.pop())
        if said.strip():
            yield Sentence(start + begin, said, formulas, stop <= len(masked))
        begin = stop


def _delimited(text: str, offset: int) -> Iterator[Formula]:
    position = 0
    while found := _DELIMITED.search(text, position):
        is_money = found.lastgroup == "e" and _MONEY.match(found["e"])
        position = found.start() + 1 if is_money else found.end()
        if not is_money and (inside := found[found.lastgroup or 0]).strip():
            start = offset + found.start(found.lastgroup or 0) + len(inside) - len(inside.lstrip())
            span = start, start + len(inside.strip().rstrip(".,;。? \n"))
            yield Formula(offset + found.start(), offset + found.end(), span, False)


def _masked(text: str, formulas: list[Formula], offset: int) -> str:
    pieces: list[str] = []
    position = 0
    for start, end, *_ in formulas:
        pieces += text[position : start - offset], FORMULA * (end - start)
        position = end - offset
    return "".join(pieces) + text[position:]


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])
