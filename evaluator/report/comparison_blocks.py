"""The tables of `evaluator compare`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from evaluator.analysis.comparing.comparison import Comparison, Comparisons
from evaluator.analysis.summary import Summary
from evaluator.errors import shorten
from evaluator.report.document import Block
from evaluator.report.layout import amount, interval, number, points, share
from evaluator.report.next_steps import plan_blocks, race_block
from evaluator.report.summary import copy_notes, seal_notes

_VERDICTS = {
    "better": "{run} is better than {baseline}",
    "worse": "{run} is worse than {baseline}",
    "not_enough_evidence": "There is not enough evidence that {run} differs from {baseline}",
}
# The names of each test and of its interval.
_TESTS = {
    "mcnemar": ("exact McNemar", "Tango 95%"),
    "sign_flip": ("exact sign-flip", "Tango 95%"),
    "paired_t": ("paired t-test", "95%"),
}


class Names(NamedTuple):
    baseline: str
    run: str


def run_names(result: Comparisons) -> list[str]:
    """Names the baseline and then each run. Runs that share a name and a step go by their folders."""
    summaries = [
        result.comparisons[0].sides["baseline"].summary,
        *(each.sides["run"].summary for each in result.comparisons),
    ]
    names = [summary.name for summary in summaries]
    if len(names) == 2 and names[0] == names[1]:
        return ["the baseline", "the run"]
    return [summary.name if names.count(summary.name) == 1 else summary.run.name for summary in summaries]


def comparison_blocks(result: Comparisons, *, list_rows: bool = False) -> list[Block]:
    baseline, *runs = run_names(result)
    blocks = [_ranking(result)] if len(runs) > 1 else []
    for run, comparison in zip(runs, result.comparisons, strict=True):
        names = Names(baseline, run)
        details = [
            _side_by_side(comparison, names),
            *_equal_budget(comparison, names),
            _moves(comparison),
            _changes(comparison, names),
        ]
        if len(runs) > 1:
            details = [replace(block, title=f"{block.title} ({run})") for block in details]
        blocks += [_paired(result, comparison, names), *details]
        if list_rows:
            changed = {"Rescued rows": comparison.rescued_rows, "Regressed rows": comparison.regressed_rows}
            blocks += (Block(title, notes=[", ".join(ids) or "none"]) for title, ids in changed.items())
        blocks += [_verdict(comparison, names), *plan_blocks(comparison)]
    return (
        [*blocks, race_block(result, runs)]
        if any(each.planned_problems for each in result.comparisons)
        else blocks
    )


def brief_blocks(result: Comparisons) -> list[Block]:
    [comparison], names = result.comparisons, Names(*run_names(result))
    return [_paired(result, comparison, names), _changes(comparison, names), _verdict(comparison, names)]


def _verdict(comparison: Comparison, names: Names) -> Block:
    test = comparison.test
    said = _VERDICTS[test.verdict].format(**names._asdict())
    return Block(
        "Verdict", notes=[f"{said} ({points(test.difference)} points, p = {test.p_value_holm:.3g})."]
    )


def _ranking(result: Comparisons) -> Block:
    comparisons = result.comparisons
    entries = [(comparisons[0].sides["baseline"].summary, "", "the baseline")]
    entries += (
        (each.sides["run"].summary, points(each.test.difference, 1), each.test.verdict.replace("_", " "))
        for each in comparisons
    )
    measure = _shared_measure([summary for summary, _, _ in entries])
    # Runs may count different problems, so the differences give the order.
    leads = [0.0, *(each.test.difference for each in comparisons)]
    named = list(zip(run_names(result), entries, strict=True))
    ranked = [named[index] for index in sorted(range(len(named)), key=lambda index: -leads[index])]
    rows = [
        (
            name,
            f"{summary.score.accuracy:.1%}",
            interval(summary.score.accuracy_ci95),
            number(summary.per_answer(summary.output_tokens)),
            *test,
        )
        for name, (summary, *test) in ranked
    ]
    notes = (
        []
        if measure
        else [f"The measures are: {', '.join(f'{n} {s.score.measure}' for n, (s, *_) in ranked)}."]
    )
    if len({each.problems for each in comparisons}) > 1 and comparisons[0].planned_problems:
        notes.append("Each run counts the problems up to its own stop, so only the points can be compared.")
    elif any(any(each.left_out.values()) for each in comparisons):
        notes.append("Each run counts only the problems that it shares with the baseline.")
    return Block("Ranking", ("run", measure or "accuracy", "95%", "tokens", "points", ""), rows, notes)


def _shared_measure(summaries: Sequence[Summary]) -> str | None:
    measures = {summary.score.measure for summary in summaries}
    return measures.pop() if len(measures) == 1 else None


def _paired(result: Comparisons, comparison: Comparison, names: Names) -> Block:
    test, runs = comparison.test, len(result.comparisons)
    (low, high), detectable, (test_name, interval_name) = (
        test.difference_ci95,
        test.detectable_difference,
        _TESTS[test.test],
    )
    has_samples, is_race = test.test == "paired_t", comparison.planned_problems is not None
    interval_name = "95% over all looks" if is_race else interval_name
    how = "more often right" if has_samples else "right only"
    rows = [
        ("baseline", str(result.baseline)),
        ("run", str(comparison.run)),
        ("both right", number(comparison.both_correct)),
        ("both wrong", number(comparison.both_wrong)),
        *(
            [("both partly", f"{comparison.both_partly_correct:,} (as often right in each)")]
            if has_samples
            else []
        ),
        ("rescued", f"{comparison.rescued:,} ({how} in the run)"),
        ("regressed", f"{comparison.regressed:,} ({how} in the baseline)"),
        (
            "difference",
            f"{points(test.difference)} points ({interval_name}: {points(low)} to {points(high)})",
        ),
        (test_name, f"p = {test.p_value:.3g}"),
        *([("corrected", f"p = {test.p_value_holm:.3g}, for the race's looks and runs")] if is_race else []),
        *(
            [("after Holm", f"p = {test.p_value_holm:.3g}, over {runs} runs")]
            if runs > 1 and not is_race
            else []
        ),
        (
            "detectable",
            f"about {100 * detectable:.1f} points, with 80% power"
            if detectable
            else "unknown, from these problems",
        ),
    ]
    notes = list(
        dict.fromkeys(
            note for side in comparison.sides.values() for note in seal_notes(side.summary.sealed_sets)
        )
    )
    notes += (f"Note: {note}" for note in copy_notes(comparison.problems, comparison.distinct_problems))
    notes += (
        f"The {name} is PARTIAL: it has outputs for {side.summary.score.problems:,} "
        f"of {side.summary.planned_problems:,} problems."
        for name, side in comparison.sides.items()
        if side.summary.partial
    )
    if any((left_out := comparison.left_out).values()) and not is_race:
        notes.append(
            f"Only the {comparison.problems:,} problems in common count. That leaves out "
            f"{left_out['baseline']:,} of the baseline's and {left_out['run']:,} of the run's."
        )
    if test.verdict == "not_enough_evidence" and (low > 0 or high < 0):
        notes.append("The interval leaves out zero, but it is approximate and uncorrected. The test decides.")
    return Block(
        f"{names.run} against {names.baseline}, on {comparison.problems:,} problems", (), rows, notes, 2
    )


def _equal_budget(comparison: Comparison, names: Names) -> list[Block]:
    if (equal := comparison.equal_budget) is None:
        return []
    title, name_of = f"At an equal budget of {equal.total_tokens:,} tokens", names._asdict()
    if equal.sides is None or equal.test is None:
        method = comparison.sides[equal.dearer].summary.method
        why = f"no {method.least} fits in it, so " if method.selects else ""
        return [
            Block(title, notes=[f"No comparison: {why}{name_of[equal.dearer]} cannot be cut down that far."])
        ]
    rows = [
        (
            name_of[name],
            f"{side.key} = {side.value:,}" if side.key else "as run",
            number(side.total_tokens),
            f"{side.score.accuracy:.2%}",
        )
        for name, side in equal.sides.items()
    ]
    ahead, test = (
        names.run if equal.test.difference > 0 else names.baseline,
        f"p = {equal.test.p_value_holm:.3g}",
    )
    if equal.test.verdict != "not_enough_evidence":
        said = f"At this budget, {ahead} wins ({test})."
    elif equal.test.difference:
        said = f"At this budget, {ahead} is ahead, but there is not enough evidence that it wins ({test})."
    else:
        said = "At this budget, neither is ahead."
    return [Block(title, ("", "cut to", "tokens", "accuracy"), rows, [said], text_columns=2)]


def _side_by_side(comparison: Comparison, names: Names) -> Block:
    summaries = [side.summary for side in comparison.sides.values()]
    measure, totals = _shared_measure(summaries), {summary.score.scored for summary in summaries}

    def row(label: str, text: Callable[[Summary], str]) -> tuple[str, ...]:
        return label, *map(text, summaries)

    def counts(label: str, values: Sequence[int | None]) -> tuple[str, ...]:
        """Counts out of unequal totals also get their shares."""
        shares = (
            share(value, each.score.scored).strip() for value, each in zip(values, summaries, strict=True)
        )
        return label, *(shares if len(totals) > 1 else map(number, values))

    rows = [
        row(measure or "accuracy", lambda each: f"{each.score.accuracy:.2%}"),
        *([] if measure else [row("measure", lambda each: each.score.measure)]),
        *(
            []
            if totals == {comparison.problems}
            else [row("answers counted", lambda each: number(each.score.scored))]
        ),
        counts("boxes found", [each.last_boxed_extractions for each in summaries]),
        counts("strict format", [each.strict_format_valid for each in summaries]),
        counts("cut off", [each.truncated for each in summaries]),
        *(
            counts(name, [each.error_categories[name] for each in summaries])
            for name in summaries[0].error_categories
        ),
        row("input tokens", lambda each: number(each.input_tokens)),
        row("output tokens", lambda each: number(each.output_tokens)),
        row("total tokens", lambda each: number(each.total_tokens)),
        row("median output", lambda each: number(each.output_tokens_median, 1)),
    ]
    for pair in zip(*(side.budget_curve or () for side in comparison.sides.values()), strict=False):
        label = f"{measure or 'accuracy'} within {pair[0].budget:,} tokens"
        rows.append((label, *(f"{point.score.accuracy:.2%}" for point in pair)))
    return Block("Side by side", ("", *names), rows)


def _moves(comparison: Comparison) -> Block:
    rows = [
        (move.from_, move.to, amount(move.problems))
        for move in comparison.category_moves
        if move.from_ != move.to
    ]
    in_part = (
        ["A problem moves by the share of its samples that did."]
        if comparison.test.test == "paired_t"
        else []
    )
    return Block(
        "Problems that changed category",
        ("from", "to", "problems"),
        rows,
        in_part if rows else ["None."],
        2,
        is_empty=not rows,
    )


def _changes(comparison: Comparison, names: Names) -> Block:
    changes, things = comparison.changes, comparison.things_changed
    rows = [(key, *(shorten(str(value), 100) for value in values)) for key, values in (changes or {}).items()]
    if things is None:
        notes = ["Unknown: a run was generated elsewhere."]
    elif len(things) > 1:
        notes = [
            f"Warning: more than one thing differs ({', '.join(things)}), so no one of them can be credited."
        ]
    else:
        notes = [] if things else ["Nothing: the rules and the environment are the same."]
    return Block("What differs", ("", *names), rows, notes, text_columns=3, is_empty=things is None)
