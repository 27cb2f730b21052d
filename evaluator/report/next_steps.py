"""What follows a comparison: the size that would settle it, and what a race saved."""

from collections.abc import Sequence

from evaluator.analysis.comparing.comparison import Comparison, Comparisons
from evaluator.analysis.comparing.power import PlannedSize
from evaluator.report.document import Block, number, points, verdict_words
from evaluator.store.folder import RunFolder


def plan_blocks(comparison: Comparison, *, full: bool) -> list[Block]:
    if (plan := comparison.plan) is None:
        return []
    aim = f"a difference of {100 * plan.detect:g} points"
    best = PlannedSize(plan.problems, plan.samples, plan.tokens)
    most = plan.available_problems
    if best == plan.by_problems == plan.by_samples:
        said = f"These runs are large enough to show {aim} {plan.power:.0%} of the time, so any is likely smaller."
        return [Block("How many more?", notes=[f"{said} `compare --detect` plans for another."])]
    ways = {plan.by_problems: "more problems"} | (
        {plan.by_samples: "more samples"} if plan.by_samples else {}
    )
    ways.setdefault(best, "more of both")
    rows = [
        (way, number(size.problems), number(size.samples), number(size.tokens)) for size, way in ways.items()
    ]
    notes = [f"The data has {most:,} problems."] if most and plan.by_problems.problems > most else []
    if most and plan.problems > most:
        notes.append("No size within it is enough: plan for a larger difference with `compare --detect`.")
        notes += ["To use all of it:"] if plan.commands else []
    else:
        size = f"{best.problems:,} problems"
        if best.samples > 1:
            size += f" with {best.samples:,} samples"
        notes.append(f"The cheapest way is {size}" + (":" if plan.commands else "."))
    title = f"How many more? To show {aim} with {plan.power:.0%} power"
    return [
        Block(title, ("", "problems", "samples", "new tokens"), rows * full, notes, commands=plan.commands)
    ]


def race_block(result: Comparisons, names: Sequence[str], *, full: bool) -> Block:
    """Says where a race stopped, and what it saved. `names` are those of the contestants."""
    raced = {
        name: each for name, each in zip(names, result.comparisons, strict=True) if each.planned_problems
    }
    comparisons = raced.values()
    planned = max(each.planned_problems or 0 for each in comparisons)
    rows = [
        (name, verdict_words(each.test.verdict), number(each.problems), points(each.test.difference, 1))
        for name, each in raced.items()
    ]
    notes = []
    commands = []
    if result.tokens_saved and result.total_tokens:
        share = result.tokens_saved / (result.tokens_saved + result.total_tokens)
        notes.append(f"Stopping early saved about {result.tokens_saved:,} tokens, {share:.0%} of whole runs.")
    if any(each.stopped_early and each.test.verdict != "not_enough_evidence" for each in comparisons):
        notes.append("A difference at an early stop is overstated, which its interval allows for.")
    if full and any(
        each.stopped_early and each.test.verdict == "not_enough_evidence" for each in comparisons
    ):
        notes.append(
            "A run with not enough evidence was stopped once the problems left were unlikely to give it."
        )
    summaries = (side.summary for each in comparisons for side in each.sides.values())
    if stopped := dict.fromkeys(summary.run for summary in summaries if summary.stopped_at and summary.run):
        notes.append("To finish the runs:")
        commands = [RunFolder(run).extend_command() for run in stopped]
    headings = ("", "verdict", "after problems", "points")
    return Block(
        f"The race, on up to {planned:,} problems",
        headings,
        rows * full,
        [" ".join(notes)] if notes else [],
        2,
        commands=commands,
    )
