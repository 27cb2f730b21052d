"""The tables of `evaluator compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evaluator.analysis.tables import per_answer
from evaluator.errors import shorten
from evaluator.report.document import Block
from evaluator.report.layout import interval, number
from evaluator.report.summary import accuracy_label, copy_notes, seal_notes

_VERDICTS = {
    "better": "{run} is better than {baseline}",
    "worse": "{run} is worse than {baseline}",
    "not_enough_evidence": "There is not enough evidence that {run} differs from {baseline}",
}
_COUNTS = {
    "boxes found": "last_boxed_extractions",
    "strict format": "strict_format_valid",
    "cut off": "truncated",
}
_TOKENS = {f"{kind} tokens": f"{kind}_tokens" for kind in ("input", "output", "total")}

Comparison = Mapping[str, Any]


def names_of(comparison: Comparison) -> tuple[str, str]:
    baseline, run = (comparison["sides"][side]["contract"] for side in ("baseline", "run"))
    return (baseline, run) if baseline != run else ("the baseline", "the run")


def comparison_blocks(result: Mapping[str, Any], *, list_rows: bool) -> list[Block]:
    blocks = [_ranking(result["comparisons"])] if len(result["comparisons"]) > 1 else []
    for comparison in result["comparisons"]:
        details = [
            _side_by_side(comparison),
            *_equal_budget(comparison),
            _moves(comparison),
            _changes(comparison),
        ]
        if len(result["comparisons"]) > 1:
            details = [
                replace(block, title=f"{block.title} ({names_of(comparison)[1]})") for block in details
            ]
        blocks += [_paired(result, comparison), *details]
        if list_rows:
            blocks += (
                Block(f"{kind.capitalize()} rows", notes=[", ".join(comparison[f"{kind}_rows"]) or "none"])
                for kind in ("rescued", "regressed")
            )
        blocks.append(Block("Verdict", notes=[verdict_sentence(comparison)]))
    return blocks


def _ranking(comparisons: Sequence[Comparison]) -> Block:
    entries = [(comparisons[0]["sides"]["baseline"], "", "the baseline")]
    entries += (
        (each["sides"]["run"], f"{100 * each['difference']:+.1f}", each["verdict"].replace("_", " "))
        for each in comparisons
    )
    rows = [
        (
            side["contract"],
            f"{side['accuracy']:.1%}",
            interval(side["accuracy_ci95"]),
            number(per_answer(side, "output_tokens")),
            *test,
        )
        for side, *test in sorted(entries, key=lambda entry: -entry[0]["accuracy"])
    ]
    notes = []
    if any(any(each["left_out"].values()) for each in comparisons):
        notes.append("Each run counts only the problems that it shares with the baseline.")
    if any(side["strategy"] == "single" and side["samples"] > side["problems"] for side, *_ in entries):
        notes.append(
            "Where nothing selects, this ranks each problem's first sample. `evaluator table` gives avg@k."
        )
    label = accuracy_label(*(entry[0] for entry in entries))
    return Block("Ranking", ("run", label, "Wilson 95%", "tokens", "points", ""), rows, notes)


def brief_blocks(result: Mapping[str, Any]) -> list[Block]:
    [comparison] = result["comparisons"]
    return [
        _paired(result, comparison),
        _changes(comparison),
        Block("Verdict", notes=[verdict_sentence(comparison)]),
    ]


def verdict_sentence(comparison: Comparison) -> str:
    baseline, run = names_of(comparison)
    said = _VERDICTS[comparison["verdict"]].format(run=run, baseline=baseline)
    return f"{said} ({100 * comparison['difference']:+.2f} points, p = {comparison['p_value_holm']:.3g})."


def _paired(result: Mapping[str, Any], comparison: Comparison) -> Block:
    baseline, run = names_of(comparison)
    low, high = (100 * end for end in comparison["difference_ci95"])
    detectable, runs = comparison["detectable_difference"], len(result["comparisons"])
    rows = [
        ("baseline", result["baseline"]),
        ("run", comparison["run"]),
        ("both right", number(comparison["both_correct"])),
        ("both wrong", number(comparison["both_wrong"])),
        ("rescued", f"{comparison['rescued']:,} (right only in the run)"),
        ("regressed", f"{comparison['regressed']:,} (right only in the baseline)"),
        (
            "difference",
            f"{100 * comparison['difference']:+.2f} points (Tango 95%: {low:+.2f} to {high:+.2f})",
        ),
        (
            "exact sign-flip" if copy_notes(comparison) else "exact McNemar",
            f"p = {comparison['p_value']:.3g}",
        ),
        *([("after Holm", f"p = {comparison['p_value_holm']:.3g}, over {runs} runs")] if runs > 1 else []),
        (
            "detectable",
            "nothing, with so few problems"
            if detectable is None
            else f"about {100 * detectable:.1f} points, with 80% power",
        ),
    ]
    if means := comparison["sample_means"]:
        rows.append(("mean of samples", _means(means)))
    left_out = comparison["left_out"]
    notes = list(dict.fromkeys(note for side in comparison["sides"].values() for note in seal_notes(side)))
    notes += (f"Note: {note}" for note in copy_notes(comparison))
    if any(left_out.values()):
        notes.append(
            f"Only the {comparison['problems']:,} problems in common count. That leaves out "
            f"{left_out['baseline']:,} of the baseline's and {left_out['run']:,} of the run's."
        )
    if comparison["verdict"] == "not_enough_evidence" and (low > 0 or high < 0):
        notes.append(
            "The interval leaves out zero, but it is approximate and uncorrected. The exact test decides."
        )
    return Block(
        f"{run} against {baseline}, on {comparison['problems']:,} problems", (), rows, notes, text_columns=2
    )


def _means(means: Mapping[str, Any]) -> str:
    said = f"{100 * means['difference']:+.2f} points"
    if means["p_value"] is None:
        return f"{said}, alike on every problem"
    low, high = (100 * end for end in means["difference_ci95"])
    return f"{said} (paired t 95%: {low:+.2f} to {high:+.2f}, p = {means['p_value']:.3g})"


def _equal_budget(comparison: Comparison) -> list[Block]:
    if (equal := comparison["equal_budget"]) is None:
        return []
    names = dict(zip(("baseline", "run"), names_of(comparison), strict=True))
    title = f"At an equal budget of {equal['total_tokens']:,} tokens"
    if equal["sides"] is None:
        return [Block(title, notes=[f"No comparison: {names[equal['dearer']]} cannot be cut down that far."])]
    rows = [
        (
            names[name],
            f"{side['key']} = {side['value']:,}" if side["key"] else "as run",
            number(side["total_tokens"]),
            f"{side['accuracy']:.2%}",
        )
        for name, side in equal["sides"].items()
    ]
    ahead, test = names["run" if equal["difference"] > 0 else "baseline"], f"p = {equal['p_value_holm']:.3g}"
    if equal["verdict"] != "not_enough_evidence":
        said = f"At this budget, {ahead} wins ({test})."
    elif equal["difference"]:
        said = f"At this budget, {ahead} is ahead, but there is not enough evidence that it wins ({test})."
    else:
        said = "At this budget, neither is ahead."
    return [Block(title, ("", "cut to", "tokens", "accuracy"), rows, [said], text_columns=2)]


def _side_by_side(comparison: Comparison) -> Block:
    sides = list(comparison["sides"].values())
    rows = [
        (accuracy_label(*sides), *(f"{side['accuracy']:.2%}" for side in sides)),
        *((label, *(number(side[key]) for side in sides)) for label, key in _COUNTS.items()),
        *(
            (name, *(number(side["error_categories"][name]) for side in sides))
            for name in sides[0]["error_categories"]
        ),
        *((label, *(number(side[key]) for side in sides)) for label, key in _TOKENS.items()),
        ("median output", *(number(side["output_tokens_median"], 1) for side in sides)),
    ]
    for points in zip(*(side["budget_curve"] or () for side in sides), strict=False):
        rows.append(
            (
                f"pass@1 within {points[0]['budget']:,} tokens",
                *(f"{point['accuracy']:.2%}" for point in points),
            )
        )
    return Block("Side by side", ("", *names_of(comparison)), rows)


def _moves(comparison: Comparison) -> Block:
    rows = [
        (move["from"], move["to"], number(move["problems"]))
        for move in comparison["category_moves"]
        if move["from"] != move["to"]
    ]
    return Block(
        "Problems that changed category", ("from", "to", "problems"), rows, [] if rows else ["None."], 2
    )


def _changes(comparison: Comparison) -> Block:
    changes, things = comparison["changes"], comparison["things_changed"]
    rows = [(key, *(shorten(str(value), 100) for value in values)) for key, values in (changes or {}).items()]
    if changes is None:
        notes = ["Unknown: a run was generated elsewhere."]
    elif len(things) > 1:
        notes = [
            f"Warning: more than one thing differs ({', '.join(things)}), so no one of them can be credited."
        ]
    else:
        notes = [] if things else ["Nothing: the rules and the environment are the same."]
    return Block("What differs", ("", *names_of(comparison)), rows, notes, text_columns=3)
