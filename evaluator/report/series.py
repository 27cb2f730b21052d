"""Runs of one contract in a row: by checkpoint, or by night."""

from collections.abc import Mapping, Sequence
from typing import Any

from evaluator.report.document import Block
from evaluator.report.layout import interval, number
from evaluator.report.summary import seal_notes

_BAR = 20

Summary = Mapping[str, Any]


def by_contract(summaries: Sequence[Summary]) -> dict[str, list[Summary]]:
    names = dict.fromkeys(summary["contract"] for summary in summaries)
    return {name: [summary for summary in summaries if summary["contract"] == name] for name in names}


def strict_share(summary: Summary) -> float:
    return float(summary["strict_format_valid"] / summary["problems"])


def step_blocks(summaries: Sequence[Summary]) -> list[Block]:
    blocks = []
    for name, steps in by_contract(summaries).items():
        scale = _BAR / (max(step["accuracy"] for step in steps) or 1)
        rows = [
            (
                number(step["checkpoint_step"]),
                "#" * round(step["accuracy"] * scale),
                f"{step['accuracy']:.1%}",
                interval(step["accuracy_ci95"]),
                f"{strict_share(step):.1%}",
                number(step["output_tokens_mean"], 1),
            )
            for step in steps
        ]
        headings = ("step", "", "accuracy", "Wilson 95%", "strict format", "mean length")
        blocks.append(
            Block(
                f"{name} by step, on {steps[0]['problems']:,} problems",
                headings,
                rows,
                seal_notes(steps[-1]),
                2,
            )
        )
    return blocks
