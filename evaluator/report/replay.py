"""The result of `evaluator replay` as text."""

from evaluator.analysis.checks import DifferingOutput, Replay
from evaluator.errors import shorten
from evaluator.report.document import GUARANTEES, labelled

_SHOWN = 20


def replay_text(replay: Replay) -> str:
    rows = replay.rows
    gained = sum(row.is_correct and not row.was_correct for row in rows)
    flips = f"{gained:,} now right, {replay.flipped - gained:,} no longer"
    environment = [f"{key}: {old} -> {new}" for key, (old, new) in replay.environment_differences.items()]
    facts = [
        ("run", str(replay.run)),
        ("a rerun", GUARANTEES[replay.determinism]),
        *(("set", f"{key} = {shorten(repr(value))}") for key, value in replay.overrides.items()),
        ("replayed", f"{replay.replayed:,} of {replay.problems:,} problems"),
        ("outputs", f"{len(rows):,} differ" if rows else "all the same, token for token"),
        ("verdicts", flips if replay.flipped else "none flipped"),
        *(("environment", text) for text in environment or ["the same"]),
    ]
    lines = labelled(facts, 13)
    flipped_first = sorted(rows, key=lambda row: not row.has_flipped)
    for row in flipped_first[:_SHOWN]:
        lines += [
            "",
            _heading(row),
            f"  was {shorten(repr(row.was), 74)}",
            f"  is  {shorten(repr(row.is_), 74)}",
        ]
    if len(rows) > _SHOWN:
        lines += ["", f"{len(rows) - _SHOWN:,} more outputs differ, which --json lists."]
    return "\n".join(lines)


def _heading(row: DifferingOutput) -> str:
    text = f"problem {shorten(row.row_id, 30)}"
    if row.sample:
        text += f", sample {row.sample}"
    if row.call_index:
        text += f", call {row.call_index}"
    text += f": from token {row.first_differing_token}"
    if row.has_flipped:
        text += ", now right" if row.is_correct else ", now wrong"
    return text if row.same_prompt else f"{text} (another prompt)"
