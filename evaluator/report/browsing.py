"""`evaluator show` and `evaluator runs` as text."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from evaluator.analysis.browsing import ListedRun, UnreadableRun
from evaluator.analysis.outputs.diagnostics import DIAGNOSTICS
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import shorten
from evaluator.report.document import WIDTH, Block, as_terminal, number, one_line, printable
from evaluator.report.explanation import call_name, thought_label, verdict_sentence, vote_sentence
from evaluator.util.hashing import text_sha256

_SHOWN = ("name", "model.id", "data.subset", "data.benchmark")


def problem_text(calls: Sequence[Mapping[str, Any]], run: StoredRun, *, shows_thoughts: bool) -> str:
    first = calls[0]
    rules = run.rules
    about = [first["subject"], None if first["level"] is None else f"level {first['level']}"]
    parts = [
        as_terminal([Block(", ".join(filter(None, [f"Problem {first['row_id']}", *about])))]),
        _quoted(first["problem"] or "(the problem's text was not stored)"),
        *(["", as_terminal([Block(vote)])] if (vote := vote_sentence(calls, run.method)) else []),
    ]
    for call in calls:
        _, thought, reply = rules.thought.split(call["output"])
        parts.append(f"\n{call_name(call, run.method) if len(calls) > 1 else 'Output'}")
        if thought and shows_thoughts:
            parts += [f"{thought_label(call, thought)}:", _quoted(thought), "Reply:"]
        elif thought:
            parts.append(f"({thought_label(call, thought)}. --thoughts shows it.)")
        facts = Block(verdict_sentence(call, rules), (), _facts(call), text_columns=2)
        parts += [_quoted(reply), "", as_terminal([facts])]
    return "\n".join(parts)


def _facts(call: Mapping[str, Any]) -> list[tuple[str, str]]:
    facts = {
        "verdict": ", ".join(filter(None, (call["error_category"], call["verify_method"]))),
        # The sentence above them has cut these short.
        **{
            name: call[name]
            for name in ("reference", "extracted_answer")
            if shorten(call[name] or "") != (call[name] or "")
        },
        "format": call["format_status"],
        "tokens": f"{number(call['input_tokens'])} in, {number(call['output_tokens'])} out",
        "ended by": call["finish_reason"] or "unknown",
        "diagnostics": "; ".join(DIAGNOSTICS[name] for name in call["diagnostics"]),
        **{
            name: f"{call[name]:.4g}"
            for name in ("mean_logprob", "selection_score")
            if call[name] is not None
        },
    }
    return [(label, text) for label, text in facts.items() if text]


def _quoted(text: str) -> str:
    """Returns a text with a margin before each line."""
    # The margin keeps a model's lines from passing for ours.
    lines = printable(text).split("\n")
    return "\n".join(
        f"| {part}".rstrip() for line in lines for part in textwrap.wrap(line, WIDTH - 2) or [""]
    )


def runs_text(runs: Sequence[ListedRun | UnreadableRun], out: Path) -> str:
    """Returns a line for each run."""
    # A line is never folded, so that it can be searched and its run pasted.
    if not runs:
        return one_line(f"There is no such run in {out}.")
    keys = _telling_keys([run for run in runs if isinstance(run, ListedRun)])
    rows = [("run", "score", "data", "size", "model", "differs in" if any(keys.values()) else "")]
    rows += (_run_cells(run, keys) for run in runs)
    widths = [max(len(one_line(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(one_line(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    )


def _telling_keys(runs: Sequence[ListedRun]) -> dict[str, list[str]]:
    """Returns for each name the keys in which its runs differ, apart from those that the other columns show."""
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    keys = dict.fromkeys(key for run in runs for key in run.settings if not key.startswith(_SHOWN))
    for run in runs:
        for key in keys:
            values[run.contract, key].add(repr(run.settings.get(key)))
    return {
        name: [key for key in keys if len(values[name, key]) > 1] for name in {run.contract for run in runs}
    }


def _run_cells(
    run: ListedRun | UnreadableRun, keys: Mapping[str, Sequence[str]]
) -> tuple[str, str, str, str, str, str]:
    if isinstance(run, UnreadableRun):
        return run.run.name, "UNREADABLE", "", "", run.error, ""
    score = f"{run.score.accuracy:.1%} {run.score.measure}" if run.score.problems else ""
    model = (
        run.model_id,
        None if run.checkpoint_step is None else f"step {run.checkpoint_step:,}",
        None if run.origin == "generated" else run.origin,
    )
    return (
        run.run.name,
        score if run.status == "complete" else f"PARTIAL {score}",
        f"{run.score.problems:,} of {run.split}" + (", stopped by a race" if run.stopped_at else ""),
        decimal(run.bytes),
        ", ".join(filter(None, model)),
        " ".join(f"{key.partition('.')[2]}={_brief(run.settings.get(key))}" for key in keys[run.contract]),
    )


def _brief(value: object) -> str:
    """Shortens a setting's value."""
    # Long values that begin alike differ in their hashes.
    text = "none" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 32 else f"{shorten(text, 25)}#{text_sha256(text)[:6]}"
