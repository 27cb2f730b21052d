"""Runs of one contract in a row: by checkpoint, or by night."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from evaluator.analysis.comparing.steps import Step
from evaluator.analysis.statistics.paired_test import PairedTest
from evaluator.analysis.statistics.scores import Interval
from evaluator.report.document import MARKS, Block, interval, number, points
from evaluator.report.summary import seal_notes


@dataclass(frozen=True)
class SeriesPoint:
    """The figures of a run that a series plots."""

    accuracy: float
    accuracy_ci95: Interval
    strict_format: float
    output_tokens: int | None
    output_tokens_mean: float | None
    total_tokens: int | None
    output_tokens_per_second: float | None

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Self:
        """Takes a summary's JSON. One that a night stored without `scored` has its avg@k under another key."""
        is_mean = summary["strategy"] == "single" and "sample_accuracy" in summary
        key = "sample_accuracy" if is_mean else "accuracy"
        tokens = (summary["input_tokens"], summary["output_tokens"])
        return cls(
            summary[key],
            summary[f"{key}_ci95"],
            summary["strict_format_valid"] / summary.get("scored", summary["problems"]),
            summary["output_tokens"],
            summary["output_tokens_mean"],
            None if None in tokens else sum(tokens) + summary.get("scorer_tokens", 0),
            summary["output_tokens_per_second"],
        )


def step_block(steps: Sequence[Step]) -> Block:
    """Returns a job's table, in which each step links to its run's problems."""
    rows = [
        (
            number(step.summary.checkpoint_step),
            f"{step.summary.score.accuracy:.1%}",
            interval(step.summary.score.accuracy_ci95),
            f"{step.summary.strict_format_valid / step.summary.score.scored:.1%}",
            number(step.summary.output_tokens_mean, 1),
            "same outputs"
            if step.same_outputs_as_step_0
            else _against_start(step.against_step_0 or step.against_first_step),
        )
        for step in steps
    ]
    notes = seal_notes(steps[-1].summary.sealed_sets)
    score = steps[0].summary.score
    if any(step.against_step_0 or step.against_first_step for step in steps):
        notes.append(
            "Better or worse is by the paired test with Holm's correction; ~ is not enough evidence."
        )
    if any(step.same_outputs_as_step_0 for step in steps):
        notes.append(
            "A step with the same outputs has other files than step 0, yet wrote the same text for every problem. "
            "Check that its folder has the trained weights."
        )
    if len(steps) > 2:
        notes.append(
            "The best of many steps is an optimistic figure, as it was chosen on these problems. "
            "Report that step on others, such as the sealed split."
        )
    headings = (
        "step",
        score.measure,
        "95%",
        "strict format",
        "length",
        f"against step {steps[0].summary.checkpoint_step}",
    )
    title = f"{steps[0].summary.contract} by step, on {score.problems:,} problems"
    links = {(y, 1): {"of": step.summary.run.name} for y, step in enumerate(steps) if step.summary.run}
    return Block(title, headings, rows, notes, 0, links=links)


def _against_start(test: PairedTest | None) -> str:
    return "" if test is None else f"{points(test.difference, 1)} {MARKS[test.verdict]}"
