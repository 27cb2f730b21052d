"""The result of `evaluator replay` as text."""

from collections.abc import Mapping
from typing import Any

from evaluator.errors import shorten
from evaluator.report.layout import GUARANTEES, labelled

_SHOWN = 20


def replay_text(replay: Mapping[str, Any]) -> str:
    rows = replay["rows"]
    gained = sum(row["is_correct"] and not row["was_correct"] for row in rows)
    environment = replay["environment_differences"]
    facts = [
        ("run", replay["run"]),
        ("a rerun", GUARANTEES[replay["determinism"]]),
        *(("set", f"{key} = {shorten(repr(value))}") for key, value in replay["overrides"].items()),
        ("replayed", f"{replay['replayed']:,} of {replay['problems']:,} problems"),
        ("outputs", f"{len(rows):,} differ" if rows else "all the same, token for token"),
        (
            "verdicts",
            f"{gained:,} now right, {replay['flipped'] - gained:,} no longer"
            if replay["flipped"]
            else "none flipped",
        ),
        *(("environment", f"{key}: {old} -> {new}") for key, (old, new) in environment.items()),
        *([] if environment else [("environment", "the same")]),
    ]
    lines = labelled(facts, 13)
    flipped_first = sorted(rows, key=lambda row: row["was_correct"] == row["is_correct"])
    for row in flipped_first[:_SHOWN]:
        flip = (
            ""
            if row["was_correct"] == row["is_correct"]
            else ", now right"
            if row["is_correct"]
            else ", now wrong"
        )
        prompt = "" if row["same_prompt"] else " (another prompt)"
        call = "".join(
            f", {key.removesuffix('_index')} {row[key]}" for key in ("sample", "call_index") if row[key]
        )
        lines += [
            "",
            f"problem {shorten(row['row_id'], 30)}{call}: from token {row['first_differing_token']}{flip}{prompt}",
        ]
        lines += [f"  was {shorten(repr(row['was']), 74)}", f"  is  {shorten(repr(row['is']), 74)}"]
    if len(rows) > _SHOWN:
        lines += ["", f"{len(rows) - _SHOWN:,} more outputs differ, which --json lists."]
    return "\n".join(lines)
