"""Runs of one contract in a row: by checkpoint, or by night."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from evaluator.report.document import Block
from evaluator.report.layout import interval, number
from evaluator.report.summary import seal_notes

Summary = Mapping[str, Any]
AnySummary = TypeVar("AnySummary", bound=Summary)


def by_contract(summaries: Sequence[AnySummary]) -> dict[str, list[AnySummary]]:
    names = dict.fromkeys(summary["contract"] for summary in summaries)
    return {name: [summary for summary in summaries if summary["contract"] == name] for name in names}


def strict_share(summary: Summary) -> float:
    return float(summary["strict_format_valid"] / summary["problems"])


def step_blocks(summaries: Sequence[Summary]) -> list[Block]:
    blocks = []
    for name, steps in by_contract(summaries).items():
        mean = (
            "sample_accuracy"
            if steps[0]["strategy"] == "single" and "sample_accuracy" in steps[0]
            else "accuracy"
        )
        rows = [
            (
                number(step["checkpoint_step"]),
                f"{step[mean]:.1%}",
                interval(step[f"{mean}_ci95"]),
                f"{strict_share(step):.1%}",
                number(step["output_tokens_mean"], 1),
                _against_start(step.get("against_step_0")),
            )
            for step in steps
        ]
        notes = seal_notes(steps[-1])
        if any(step.get("against_step_0") for step in steps):
            notes.append(
                "Better or worse is by the paired test with Holm's correction; ~ is not enough evidence."
            )
        if len(steps) > 2:
            notes.append(
                "The best of many steps is an optimistic figure, as it was chosen on these problems. "
                "Report that step on others, such as the sealed split."
            )
        headings = (
            "step",
            "accuracy" if mean == "accuracy" else "avg@k",
            "95%",
            "strict format",
            "length",
            "against step 0",
        )
        blocks.append(
            Block(f"{name} by step, on {steps[0]['problems']:,} problems", headings, rows, notes, 0)
        )
    return blocks


def _against_start(test: Mapping[str, Any] | None) -> str:
    if test is None:
        return ""
    return f"{100 * test['difference']:+.1f} {test['verdict'].replace('not_enough_evidence', '~')}"
