"""The tables of `evaluator compare`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from evaluator.analysis.comparing.comparison import Comparison, Comparisons
from evaluator.analysis.cost_curves import BUDGET_SLACK
from evaluator.analysis.summary import Summary
from evaluator.errors import listed, shorten
from evaluator.report.document import Block, amount, number, p_value, points, share, verdict_words
from evaluator.report.next_steps import plan_blocks, race_block
from evaluator.report.summary import copy_notes, seal_notes
from evaluator.report.verdict import FAILURES, SideNames, verdict_sentences

# The names of each test and of its interval.
_TESTS = {
    "mcnemar": ("exact McNemar", "Tango 95%"),
    "sign_flip": ("exact sign-flip", "Tango 95%"),
    "paired_t": ("paired t-test", "95%"),
    "seeds": ("t-test over seeds and problems", "95%"),
}


def side_names(result: Comparisons) -> list[str]:
    """Names the baseline and then each run. Runs that share a name and a step go by their folders."""
    summaries = [
        result.comparisons[0].sides["baseline"].summary,
        *(each.sides["run"].summary for each in result.comparisons),
    ]
    names = [summary.name for summary in summaries]
    if len(names) == 2 and names[0] == names[1]:
        return ["the baseline", "the run"]
    return [
        name if names.count(name) == 1 else summary.run.name if summary.run else f"{name} ({number})"
        for number, (name, summary) in enumerate(zip(names, summaries, strict=True), 1)
    ]


def verdicts(result: Comparisons) -> list[str]:
    baseline, *runs = side_names(result)
    each_run = zip(result.comparisons, runs, strict=True)
    return list(
        dict.fromkeys(
            said for each, run in each_run for said in verdict_sentences(each, SideNames(baseline, run))
        )
    )


def comparison_blocks(
    result: Comparisons, *, full: bool = False, list_rows: bool = False, plans: bool = False
) -> list[Block]:
    """Returns the verdicts, and then what explains or limits them. `full` adds every table.

    With `plans`, a comparison that has no verdict is followed by the size that would give one.
    """
    baseline, *runs = side_names(result)
    blocks = [Block("", notes=verdicts(result)), *([_ranking(result)] if len(runs) > 1 else [])]
    cautions: list[str] = []
    for run, comparison in zip(runs, result.comparisons, strict=True):
        names = SideNames(baseline, run)
        details = [_by_column(comparison, names)]
        if full or len(runs) == 1:
            details.append(_parts(comparison, names))
        if full:
            details += [
                _over_k(comparison, names),
                _paired(result, comparison, names),
                _side_by_side(comparison, names),
            ]
            details += [*_equal_budget(comparison, names), _moves(comparison), _changes(comparison, names)]
        elif len(runs) == 1:
            cautions += _in_short(comparison, names)
        cautions += _cautions(comparison)
        if list_rows:
            changed = {"Rescued": comparison.rescued_rows, "Regressed": comparison.regressed_rows}
            details += (
                Block(f"{title} problems", notes=[", ".join(ids) or "none"]) for title, ids in changed.items()
            )
        if full or plans:
            details += plan_blocks(comparison, full=full)
        blocks += (
            replace(each, title=f"{each.title} ({run})") if len(runs) > 1 else each for each in details
        )
    blocks.append(Block("", notes=list(dict.fromkeys(cautions))))
    if any(each.planned_problems for each in result.comparisons):
        blocks.append(race_block(result, runs, full=full))
    return [block for block in blocks if (block.rows or block.notes) and not block.is_empty]


def _by_column(comparison: Comparison, names: SideNames) -> Block:
    rows = [
        (
            each.column,
            f"{each.baseline_accuracy:.1%}",
            f"{each.run_accuracy:.1%}",
            points(each.test.difference, 1),
            p_value(each.test.p_value_holm),
            verdict_words(each.test.verdict),
        )
        for each in comparison.by_column or ()
    ]
    links = {(y, 0): {"run": names.run, "benchmark": row[0]} for y, row in enumerate(rows)}
    return Block("By benchmark", ("", *names, "points", "p", ""), rows, links=links)


def _parts(comparison: Comparison, names: SideNames) -> Block:
    parts = [part for part in comparison.why if part.gained or part.lost]
    rows = []
    links = {}
    for y, part in enumerate(parts):
        label = FAILURES[part.failure].label
        ends = " to ".join(points(end, 1) for end in part.difference_ci95)
        rows.append((label, amount(part.gained), amount(part.lost), points(part.difference, 1), ends))
        for x, (way, count) in enumerate({"gained": part.gained, "lost": part.lost}.items(), 1):
            if count:
                links[y, x] = {"run": names.run, "part": f"{way}: {label}"}
    notes = (
        [f"Gained: {names.run} is right where {names.baseline} has the failure. Lost: the reverse."]
        if rows
        else []
    )
    headings = ("failure", "gained", "lost", "points", "95%")
    return Block("Where the difference comes from", headings, rows, notes, links=links)


def _over_k(comparison: Comparison, names: SideNames) -> Block:
    rows = [
        (
            str(each.k),
            f"{each.baseline:.1%}",
            f"{each.run:.1%}",
            points(each.difference, 1),
            verdict_words(each.verdict),
        )
        for each in comparison.pass_at_k or ()
    ]
    return Block("pass@k", ("k", *names, "points", ""), rows, text_columns=0)


def _in_short(comparison: Comparison, names: SideNames) -> list[str]:
    things = comparison.things_changed
    equal = comparison.equal_budget
    said = (
        [
            f"What differs: {listed(things)}."
            + " That is more than one thing, so no one of them can be credited." * (len(things) > 1)
        ]
        if things
        else []
    )
    is_dearer = equal and (equal.cost_ratio or 0) > 1 + BUDGET_SLACK
    return said + ([_budget_sentence(comparison, names)] if is_dearer else [])


def _cautions(comparison: Comparison) -> list[str]:
    sides = comparison.sides
    left_out = comparison.left_out
    notes = [note for side in sides.values() for note in seal_notes(side.summary.sealed_sets)]
    notes += (f"Note: {note}" for note in copy_notes(comparison.problems, comparison.distinct_problems))
    notes += (
        f"The {name} is PARTIAL: it has outputs for {side.summary.score.problems:,} "
        f"of {side.summary.planned_problems:,} problems."
        for name, side in sides.items()
        if side.summary.partial
    )
    if any(left_out.values()) and not comparison.planned_problems:
        notes.append(
            f"Only the {comparison.problems:,} problems in common count. That leaves out "
            f"{left_out['baseline']:,} of the baseline's and {left_out['run']:,} of the run's."
        )
    low, high = comparison.test.difference_ci95
    if comparison.test.verdict == "not_enough_evidence" and (low > 0 or high < 0):
        notes.append("The interval leaves out zero, but it is approximate and uncorrected. The test decides.")
    return notes


def _ranking(result: Comparisons) -> Block:
    comparisons = result.comparisons
    # The baseline's figure is that of the most problems on which it was compared.
    widest = max(comparisons, key=lambda each: each.problems)
    entries = [(widest.sides["baseline"].summary, "", "the baseline")]
    entries += (
        (
            each.sides["run"].summary,
            points(each.test.difference, 1),
            verdict_words(each.test.verdict),
        )
        for each in comparisons
    )
    measure = _shared_measure([summary for summary, _, _ in entries])
    # Runs may count different problems, so the differences give the order.
    leads = [0.0, *(each.test.difference for each in comparisons)]
    named = list(zip(side_names(result), entries, strict=True))
    rows = [
        (
            name,
            f"{summary.score.accuracy:.1%}" + ("" if measure else f" {summary.score.measure}"),
            number(summary.score.problems),
            number(summary.per_answer(summary.output_tokens)),
            *test,
        )
        for name, (summary, *test) in (
            named[index] for index in sorted(range(len(named)), key=lambda at: -leads[at])
        )
    ]
    is_uneven = len({each.problems for each in comparisons}) > 1
    notes = ["The runs count different problems, so only the points can be compared."] if is_uneven else []
    return Block("Ranking", ("run", measure or "accuracy", "problems", "tokens", "points", ""), rows, notes)


def _shared_measure(summaries: Sequence[Summary]) -> str | None:
    measures = {summary.score.measure for summary in summaries}
    return measures.pop() if len(measures) == 1 else None


def _paired(result: Comparisons, comparison: Comparison, names: SideNames) -> Block:
    test = comparison.test
    runs = len(result.comparisons)
    (low, high) = test.difference_ci95
    detectable = test.detectable_difference
    (test_name, interval_name) = _TESTS[test.test]
    has_samples = test.test in ("paired_t", "seeds")
    is_race = comparison.planned_problems is not None
    interval_name = "95% over all looks" if is_race else interval_name
    how = "more often right" if has_samples else "right only"
    rows = [
        ("baseline", str(result.baseline or names.baseline)),
        ("run", str(comparison.run or names.run)),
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
            [("after Holm", f"p = {test.p_value_holm:.3g}")]
            if (runs > 1 or comparison.steps_tested) and not is_race
            else []
        ),
        (
            "detectable",
            f"about {100 * detectable:.1f} points, with 80% power"
            if detectable
            else "unknown, from these problems",
        ),
    ]
    return Block(
        f"{names.run} against {names.baseline}, on {comparison.problems:,} problems", (), rows, (), 2
    )


def _equal_budget(comparison: Comparison, names: SideNames) -> list[Block]:
    if (equal := comparison.equal_budget) is None:
        return []
    rows = [
        (
            getattr(names, name),
            f"{side.key} = {side.value:,}" if side.key else "as run",
            number(side.total_tokens),
            f"{side.score.accuracy:.2%}",
        )
        for name, side in (equal.sides or {}).items()
    ]
    title = f"At an equal budget of {equal.total_tokens:,} tokens"
    headings = ("", "cut to", "tokens", "accuracy")
    return [Block(title, headings, rows, [_budget_sentence(comparison, names)], text_columns=2)]


def _budget_sentence(comparison: Comparison, names: SideNames) -> str:
    equal = comparison.equal_budget
    assert equal
    dearer, cheaper = sorted(comparison.sides, key=lambda side: side != equal.dearer)
    said = f"An answer of {getattr(names, dearer)} costs {equal.cost_ratio or 1:.1f} times the tokens."
    if equal.test is None:
        much, little = (comparison.sides[side].summary for side in (dearer, cheaper))
        has_samples = little.score.scored > little.score.problems or much.method.needs_samples
        what = "one sample of " if has_samples else ""
        return (
            f"{said} For that it gets {much.score.accuracy:.1%}, against {little.score.accuracy:.1%} for "
            f"{what}{getattr(names, cheaper)}, and it cannot be cut down to the same cost."
        )
    ahead = names.run if equal.test.difference > 0 else names.baseline
    test = f"p = {equal.test.p_value_holm:.3g}"
    if equal.test.verdict != "not_enough_evidence":
        return f"{said} At an equal budget, {ahead} wins ({test})."
    if equal.test.difference:
        return f"{said} At an equal budget, {ahead} is ahead, but there is not enough evidence that it wins ({test})."
    return f"{said} At an equal budget, neither is ahead."


def _side_by_side(comparison: Comparison, names: SideNames) -> Block:
    summaries = [side.summary for side in comparison.sides.values()]
    measure = _shared_measure(summaries)
    totals = {summary.score.scored for summary in summaries}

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
        counts("reached the token limit", [each.truncated for each in summaries]),
        *(
            counts(name, [each.error_categories[name] for each in summaries])
            for name in summaries[0].error_categories
            if any(each.error_categories[name] for each in summaries)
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


def _changes(comparison: Comparison, names: SideNames) -> Block:
    changes = comparison.changes
    things = comparison.things_changed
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
