"""Cutting prose into sentences, and finding the formulas in each, with or without LaTeX's delimiters."""

import re
from collections.abc import Iterator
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
    r"|(?<!\\)\$(?P<e>(?:[^$\\\n]++|\\.){1,400}+)\$(?!\d)",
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
_OPERATOR = rf"[<>]=|[+/=<>≤≥≈×·÷±{DASHES}]|\*(?!\*)|\\(?:times|cdot|pm|div|approx|[lg]eq?)(?![A-Za-z])"
_TERM = rf"{_CURRENCY}{_FACTOR}(?:(?: (?=\\(?!text)|[π√]))?{_FACTOR}){{0,12}}+"
_BARE = re.compile(rf"{_SIGN}{_TERM}(?: ?(?:{_OPERATOR}) ?[{DASHES}]?{_TERM}){{0,40}}+")
_IS_MATHS = re.compile(r"[\d\\π∞½⅓⅔¼¾=+^]")
# These numbers only count steps, lines or places.
_COUNTER = re.compile(
    r"(?im:^[ \t#*-]{0,12}\(?\d{1,2}[.)](?=\s+\S)|\b(?:step|case|part|equation|figure) \(?\d{1,2}\b\)?)|\b\d++"
    r"(?:st|nd|rd|th)\b"
)
# A line that introduces a displayed formula runs on into it.
_BREAK = re.compile(
    rf"(?<!\b[A-Z][a-z])(?<!\\)[.!?][*)\"]{{0,3}}(?=\s|\Z)|[。！？；]|(?<![:：])(?<!\b(?:is|be|to|as))(?<!\bare)"
    rf"(?<! )[ \t\r]*+\n|\n(?!\s*+[*_]{{0,2}}{FORMULA})"
)


class Formula(NamedTuple):
    """`start` and `end` take in its delimiters, and `span` does not."""

    start: int
    end: int
    span: tuple[int, int]
    is_bare: bool


class Sentence(NamedTuple):
    start: int
    words: str  # its text, with formulas, code and markup masked
    formulas: list[Formula]
    is_ended: bool  # by punctuation or a line break

    def between(self, start: int, end: int | None = None) -> str:
        return self.words[max(0, start - self.start) : None if end is None else end - self.start]


def sentences(text: str, start: int = 0, end: int | None = None) -> Iterator[Sentence]:
    """Yields those that hold anything. Positions are in the whole text."""
    masked = _MARKUP.sub(
        _blank, _CODE.sub(lambda code: code[0] if code["prose"] else _blank(code), text[start:end])
    )
    found = list(_delimited(masked))
    masked = _COUNTER.sub(_blank, _masked(masked, found))
    bare = [
        Formula(*each.span(), each.span(), True)
        for each in _BARE.finditer(masked)
        if _IS_MATHS.search(each[0])
    ]
    masked = _masked(masked, bare)
    waiting = sorted(
        (Formula(a + start, b + start, (c + start, d + start), e) for a, b, (c, d), e in found + bare),
        reverse=True,
    )
    begin = 0
    for stop in (*(each.end() for each in _BREAK.finditer(masked)), len(masked) + 1):
        formulas = []
        while waiting and waiting[-1].start < start + stop:
            formulas.append(waiting.pop())
        if masked[begin:stop].strip():
            yield Sentence(start + begin, masked[begin:stop], formulas, stop <= len(masked))
        begin = stop


def _delimited(text: str) -> Iterator[Formula]:
    position = 0
    while found := _DELIMITED.search(text, position):
        is_money = found.lastgroup == "e" and _MONEY.match(found["e"])
        position = found.start() + 1 if is_money else found.end()
        if not is_money and (inside := found[found.lastgroup or 0]).strip():
            start = found.start(found.lastgroup or 0) + len(inside) - len(inside.lstrip())
            yield Formula(*found.span(), (start, start + len(inside.strip().rstrip(".,;。 \n"))), False)


def _masked(text: str, formulas: list[Formula]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end, *_ in formulas:
        pieces += text[position:start], FORMULA * (end - start)
        position = end
    return "".join(pieces) + text[position:]


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])
