"""The verdicts that a rescore changed, as text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from evaluator.errors import shorten
from evaluator.report.layout import counted

_SHOWN = 20


def changes_text(changed: Sequence[Mapping[str, Any]], source: str) -> str:
    if not changed:
        return f"No verdict changed from {source}."
    by_row: Counter[str] = Counter()
    for change in changed:
        was, now = (change[when]["correct"] and change[when]["selected"] for when in ("before", "after"))
        by_row[change["row_id"]] += now - was
    gained, lost = (list(by_row.values()).count(move) for move in (1, -1))
    has_samples = any(not change[when]["selected"] for change in changed for when in ("before", "after"))
    lines = [
        f"{counted(len(changed), 'verdict')} changed from {source}:",
        f"{gained:,} now right, {lost:,} no longer."
        + (" That counts problems, not samples." if has_samples else ""),
    ]
    for change in changed[:_SHOWN]:
        sample = f" #{change['sample']}" if change["sample"] else ""
        moved = " -> ".join(change[when]["error_category"] for when in ("before", "after"))
        if change["before"]["selected"] != change["after"]["selected"]:
            moved = "now selected" if change["after"]["selected"] else "no longer selected"
        lines.append(f"  row {shorten(change['row_id'], 32)}{sample}: {moved}")
    if len(changed) > _SHOWN:
        lines.append(f"  and {len(changed) - _SHOWN:,} more, which --json lists.")
    return "\n".join(lines)
