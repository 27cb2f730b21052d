"""A report as titled blocks and pieces of text, for the terminal, Markdown and HTML. Every string is untrusted."""

import html
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from io import StringIO

from evaluator.util.imports import import_quietly

WIDTH = 80
_LABEL = 26

MARKS = {"better": "better", "worse": "worse", "not_enough_evidence": "~"}
GUARANTEES = {
    "fixed_batches": "gives the same tokens, in the same environment",
    "fixed_schedule": "gives the same tokens, in the same environment and memory",
    "batch_invariant": "gives the same tokens, as far as vLLM's batch-invariant mode holds",
    "none": "may give other outputs",
}
# Control characters (but not newline or tab), direction overrides, and code points that XML forbids.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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
        # rich is slow to import, and every command imports this module.
        import_quietly("rich.console", "Console")
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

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


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def labelled(rows: Iterable[tuple[str, str]], label_width: int = _LABEL) -> list[str]:
    return [
        textwrap.fill(
            value,
            WIDTH,
            initial_indent=f"{label:<{label_width - 1}} ",
            subsequent_indent=" " * label_width,
            break_long_words=label != "run",  # A path must stay whole, to be copied.
            break_on_hyphens=False,
        )
        or label
        for label, value in rows
    ]


def number(value: float | None, decimals: int = 0) -> str:
    return "unknown" if value is None else f"{value:,.{decimals}f}"


def share(count: int | None, total: int) -> str:
    if count is None:
        return "unknown"
    return f"{count:>{len(f'{total:,}')},} ({count / total:.1%})"


def amount(value: float) -> str:
    """Formats a count that may be a mean of counts."""
    return number(value, 0 if value == int(value) else 1)


def interval(ends: Sequence[float], decimals: int = 1) -> str:
    return f"{ends[0]:.{decimals}%}-{ends[1]:.{decimals}%}"


def points(difference: float, decimals: int = 2) -> str:
    return f"{100 * difference:+.{decimals}f}"


def p_value(value: float) -> str:
    """Keeps enough digits to show on which side of 0.05 a value lies."""
    digits = next(
        (count for count in range(2, 17) if (float(f"{value:.{count}g}") < 0.05) == (value < 0.05)), 17
    )
    return f"{value:.{digits}g}"


def verdict_words(verdict: str) -> str:
    return verdict.replace("_", " ")


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def model_name(model_id: str | None, revision: str | None) -> str:
    if model_id is None:
        return "unknown"
    return f"{model_id} @ {revision.removeprefix('sha256:')[:12]}" if revision else model_id
