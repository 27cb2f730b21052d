"""`evaluator show` and `evaluator runs` as text."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evaluator.analysis.diagnostics import DIAGNOSTICS
from evaluator.report.document import Block, as_terminal, one_line
from evaluator.report.escape import printable
from evaluator.report.layout import WIDTH, number


def problem_text(calls: Sequence[Mapping[str, Any]]) -> str:
    first = calls[0]
    about = [first["subject"], None if first["level"] is None else f"level {first['level']}"]
    parts = [
        as_terminal([Block(", ".join(filter(None, [f"Row {first['row_id']}", *about])))]),
        _quoted(first["problem"] or "(the problem's text was not stored)"),
    ]
    for call in calls:
        rows = [
            ("reference", call["reference"]),
            (
                "answer",
                f"{call['extracted_answer']} ({call['extraction_method']})"
                if call["extracted_answer"]
                else "none",
            ),
            (
                "verdict",
                ", ".join(
                    filter(None, (call[key] for key in ("error_category", "verify_method", "verify_detail")))
                ),
            ),
            ("format", call["format_status"] or ""),
            ("tokens", f"{number(call['input_tokens'])} in, {number(call['output_tokens'])} out"),
            ("ended by", call["finish_reason"] or "unknown"),
            ("diagnostics", "; ".join(DIAGNOSTICS[name] for name in call["diagnostics"]) or "none"),
        ]
        if call["role"] == "critique":
            rows = [row for row in rows if row[0] in ("tokens", "ended by")]
        rows += [
            (name, f"{call[name]:.4g}")
            for name in ("mean_logprob", "selection_score")
            if call[name] is not None
        ]
        name = (
            f"Call {call['call_index']}: {call['role']}"
            if call["refinement_end"]
            else f"Sample {call['sample']}"
        )
        if call["selected"]:
            name += " (selected)"
        heading = name if len(calls) > 1 else "Output"
        parts += [
            f"\n{heading}",
            _quoted(call["output"]),
            "",
            as_terminal([Block("", (), rows, text_columns=2)]),
        ]
    return "\n".join(parts)


def _quoted(text: str) -> str:
    """The margin keeps a model's lines from passing for ours."""
    lines = printable(text).split("\n")
    return "\n".join(
        f"| {part}".rstrip() for line in lines for part in textwrap.wrap(line, WIDTH - 2) or [""]
    )


def runs_text(runs: Sequence[Mapping[str, Any]], out: Path) -> str:
    """A run's name has a line to itself, so that it is never folded and can be pasted."""
    lines = [one_line(f"Runs in {out}")]
    for run in runs:
        facts = [run["origin"] if run["status"] == "complete" else run["status"].upper(), run.get("error")]
        if run.get("accuracy") is not None:
            facts.append(f"{run['correct']:,}/{run['problems']:,} = {run['accuracy']:.1%}")
        step = run.get("checkpoint_step")
        facts += (
            run.get("model_id"),
            step is not None and f"step {step:,}",
            run.get("split") and f"on {run['split']}",
        )
        lines.append(f"  {one_line(Path(run['run']).name)}")
        lines += textwrap.wrap(
            one_line(", ".join(filter(None, facts))), WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6
        )
    return "\n".join(lines if runs else [*lines, "  There are none yet."])
