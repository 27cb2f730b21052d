"""The verdicts that a rescore changed, as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from evaluator.errors import shorten
from evaluator.report.layout import counted

_SHOWN = 20


def changes_text(changed: Sequence[Mapping[str, Any]], source: str) -> str:
    if not changed:
        return f"No verdict changed from {source}."
    gained = sum(change["after"]["correct"] and not change["before"]["correct"] for change in changed)
    lost = sum(change["before"]["correct"] and not change["after"]["correct"] for change in changed)
    lines = [
        f"{counted(len(changed), 'verdict')} changed from {source}:",
        f"{gained:,} now right, {lost:,} no longer.",
    ]
    for change in changed[:_SHOWN]:
        sample = f" #{change['sample']}" if change["sample"] else ""
        moved = " -> ".join(change[when]["error_category"] for when in ("before", "after"))
        if change["before"]["selected"] != change["after"]["selected"]:
            moved = "now wins the vote" if change["after"]["selected"] else "no longer wins the vote"
        lines.append(f"  row {shorten(change['row_id'], 32)}{sample}: {moved}")
    if len(changed) > _SHOWN:
        lines.append(f"  and {len(changed) - _SHOWN:,} more, which --json lists.")
    return "\n".join(lines)
