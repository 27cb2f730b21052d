"""What follows a comparison: the size that would settle it, and what a race saved."""

from collections.abc import Sequence

from evaluator.analysis.comparison import Comparison, Comparisons
from evaluator.analysis.power import Size
from evaluator.report.document import Block
from evaluator.report.layout import number, points
from evaluator.store.folder import RunFolder


def plan_blocks(comparison: Comparison) -> list[Block]:
    if (plan := comparison.plan) is None:
        return []
    aim = f"a difference of {100 * plan.detect:g} points"
    best, most = Size(plan.problems, plan.samples, plan.tokens), plan.available_problems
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
        choice = f"The cheapest way is {ways[best]}" if len(ways) > 1 else "To get there"
        notes += [choice + (":" if plan.commands else ".")] if plan.commands or len(ways) > 1 else []
    title = f"How many more? To show {aim} with {plan.power:.0%} power"
    return [Block(title, ("", "problems", "samples", "new tokens"), rows, notes, commands=plan.commands)]


def race_block(result: Comparisons, names: Sequence[str]) -> Block:
    """`names` are those of the contestants."""
    comparisons, planned = result.comparisons, result.comparisons[0].planned_problems
    rows = [
        (name, each.test.verdict.replace("_", " "), number(each.problems), points(each.test.difference, 1))
        for name, each in zip(names, comparisons, strict=True)
    ]
    notes, commands = [], []
    if result.tokens_saved and result.total_tokens:
        share = result.tokens_saved / (result.tokens_saved + result.total_tokens)
        notes.append(f"Stopping early saved about {result.tokens_saved:,} tokens, {share:.0%} of whole runs.")
    if any(each.stopped_early and each.test.verdict != "not_enough_evidence" for each in comparisons):
        notes.append(
            "A race stops when the difference looks large, so one at an early stop is overstated. "
            "Its interval allows for that."
        )
    if any(each.stopped_early and each.test.verdict == "not_enough_evidence" for each in comparisons):
        notes.append("A run without a verdict was stopped once the problems left were unlikely to give one.")
    sizes = {
        side.summary.run: each.problems + each.left_out[name]
        for each in comparisons
        for name, side in each.sides.items()
    }
    if short := [run for run, size in sizes.items() if size < (planned or 0)]:
        notes.append("To finish the runs:")
        commands = [RunFolder(run).extend_command([f"data.subset={planned}"]) for run in short]
    headings = ("", "verdict", "after problems", "points")
    return Block(f"The race, on up to {planned:,} problems", headings, rows, notes, 2, commands=commands)
