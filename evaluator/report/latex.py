"""Tables as LaTeX that needs no package. Every string in one is untrusted."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from evaluator.report.document import Block, marked_rows, one_line

_LATEX_SIGNS = {
    "\\": "backslash",
    "~": "asciitilde",
    "^": "asciicircum",
    "<": "less",
    ">": "greater",
    "|": "bar",
}


def block_as_latex(block: Block) -> str:
    columns = "".join("l" if index < block.text_columns else "r" for index in range(len(block.rows[0])))
    head = [latex_text(cell.strip()) for cell in block.headings]
    rows = marked_rows(block, latex_text, r"\textbf{{{}}}")
    return tabular(columns, head, rows, [f"{block.title}.", *block.notes])


def tabular(columns: str, head: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str]) -> str:
    """Returns a table of cells that are LaTeX already, with the notes below it."""
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", *([_row(head), r"\hline"] if head else [])]
    lines += [*map(_row, rows), r"\hline", r"\end{tabular}"]
    return "\n".join([*lines, r"\par\smallskip{\footnotesize", *map(latex_text, notes), r"\par}"])


def _row(cells: Sequence[str]) -> str:
    """Returns one line of a table."""
    # The braces keep a name that starts with [ or * from being read as part of the row break before it.
    return " & ".join([f"{{{cells[0]}}}", *cells[1:]]) + r" \\"


def latex_text(text: str) -> str:
    """Escapes a text for LaTeX."""
    # pdfLaTeX has no glyph for most letters past Latin-1, so those become question marks.
    plain = re.sub(r"[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]", "?", unicodedata.normalize("NFC", one_line(text)))
    return re.sub(
        r"[\\~^<>|&%$#_{}]",
        lambda m: rf"\text{_LATEX_SIGNS[m[0]]}{{}}" if m[0] in _LATEX_SIGNS else "\\" + m[0],
        plain,
    )
