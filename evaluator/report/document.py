"""A report as titled blocks, and its terminal, Markdown and HTML forms. Every string in one is untrusted."""

import html
import re
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from io import StringIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from evaluator.report.escape import printable
from evaluator.report.layout import WIDTH


@dataclass(frozen=True)
class Block:
    title: str
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    text_columns: int = 1  # The columns after these hold figures, and are aligned right.
    bold: Collection[tuple[int, int]] = ()  # by row and column, in the forms that have bold
    links: Mapping[tuple[int, int], Mapping[str, str]] = field(
        default_factory=dict
    )  # to views of a page's problems
    commands: Sequence[str] = ()  # They are never folded, so that they can be pasted.
    is_empty: bool = False  # It only says that it has nothing, and is left out.


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def as_terminal(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_terminal_block, blocks))


def _terminal_block(block: Block) -> str:
    lines = textwrap.wrap(one_line(block.title), WIDTH)
    if block.rows:
        table = Table(box=None, show_header=any(block.headings), padding=(0, 0, 0, 2))
        for index in range(len(block.rows[0])):
            heading = Text(one_line(block.headings[index]) if block.headings else "")
            table.add_column(
                heading, justify="left" if index < block.text_columns else "right", overflow="fold"
            )
        for row in block.rows:
            table.add_row(*(Text(one_line(cell)) for cell in row))
        drawn = StringIO()
        Console(file=drawn, width=WIDTH, color_system=None, force_terminal=False, force_jupyter=False).print(
            table
        )
        lines += (line.rstrip() for line in drawn.getvalue().splitlines())
    for note in block.notes:
        indent = "  " if block.title or block.rows else ""
        lines += textwrap.wrap(
            one_line(note), WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
        )
    return "\n".join([*lines, *(f"    {one_line(command)}" for command in block.commands)])


def as_markdown(blocks: Sequence[Block]) -> str:
    parts = []
    for block in blocks:
        parts += [f"### {_escaped(block.title)}"] if block.title else []
        if block.rows:
            columns = range(len(block.rows[0]))
            rule = ["---" if index < block.text_columns else "---:" for index in columns]
            head = [_escaped(cell.strip()) for cell in block.headings or [""] * len(columns)]
            body = marked_rows(block, _escaped, "**{}**")
            parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body)))
        parts += map(_escaped, block.notes)
        parts += (f"    {one_line(command)}" for command in block.commands)
    return "\n\n".join(parts)


def as_html(blocks: Sequence[Block]) -> str:
    """Returns the blocks as HTML for a notebook."""

    def text(raw: str) -> str:
        return html.escape(one_line(raw)).replace(
            "$", "<span>$</span>"
        )  # A notebook would typeset between them.

    parts = []
    for block in blocks:
        head = "".join(f"<th>{text(cell)}</th>" for cell in block.headings)
        body = "".join(
            f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in marked_rows(block, text, "<b>{}</b>")
        )
        parts += [f"<h4>{text(block.title)}</h4>"] if block.title else []
        parts += [f"<table><tr>{head}</tr>{body}</table>"] if block.rows else []
        parts += (f"<p>{text(note)}</p>" for note in block.notes)
        parts += (f"<pre>{text(command)}</pre>" for command in block.commands)
    return "".join(parts)


def marked_rows(block: Block, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """Returns the rows escaped, with each bold cell put into the format string `bold`."""
    return [
        [(bold if (y, x) in block.bold else "{}").format(escape(cell.strip())) for x, cell in enumerate(row)]
        for y, row in enumerate(block.rows)
    ]


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*\[\]|$~#!]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])|:(?=//)", r"\\\g<0>", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
