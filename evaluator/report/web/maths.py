"""Typesetting the maths in untrusted text.

latex2mathml's own output is not safe in a page: it keeps `\\href` and does not escape text. So a formula
becomes a tree of allowed elements, `[tag, attributes, text, children]`, which the page builds node by node.
"""

import html
import re
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

_FORMULA = re.compile(
    r"\$\$(?P<display>[^$]{1,1000})\$\$"
    r"|\\\[(?P<bracketed>.{1,1000}?)\\\]"
    r"|(?P<environment>\\begin\{align\*?\}.{1,1000}?\\end\{align\*?\})"
    r"|\\\((?P<inline>.{1,1000}?)\\\)"
    r"|(?<!\\)\$(?P<dollars>(?:[^$\\\n]|\\.){1,1000}+)\$(?![0-9])"
    r"|(?P<box>\\boxed\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}+\}){1,200}+\})",
    re.DOTALL,
)
_TAGS = re.compile(
    "m(?:ath|row|i|n|o|text|space|frac|sqrt|root|su[bp]|subsup|under|over|underover|table|tr|td|style|phantom|enclose)"
)
_ATTRIBUTES = frozenset(
    {"display", "displaystyle", "linethickness", "mathvariant", "stretchy", "accent", "fence", "form"}
)
_LONGEST_TEXT = 50_000


def typeset(text: str) -> list[Any]:
    """The text as a list of strings and formula trees. What cannot be converted stays a string."""
    pieces: list[Any] = []
    position = 0
    for found in _FORMULA.finditer(text, 0, _LONGEST_TEXT):
        kind = str(found.lastgroup)
        if tree := formula(found[kind], kind in ("display", "bracketed", "environment")):
            pieces += [text[position : found.start()], tree]
            position = found.end()
    return [*pieces, text[position:]]


@lru_cache(maxsize=20_000)
def formula(latex: str, is_block: bool = False) -> list[Any] | None:
    if len(latex) > 1100 or re.search(r"\\(?:(?:re)?newcommand|def|href|url)(?![a-zA-Z])", latex):
        return None
    try:
        return _tree(convert_to_element(latex, display="block" if is_block else "inline"))
    except Exception:  # noqa: BLE001 - it raises many kinds on broken LaTeX, which is then shown as text
        return None


def _tree(element: Element) -> list[Any]:
    tag = element.tag if _TAGS.fullmatch(element.tag) else "mrow"
    attributes = {name: value for name, value in element.attrib.items() if name in _ATTRIBUTES}
    return [tag, attributes, html.unescape(element.text or ""), [_tree(child) for child in element]]
