"""The answer and its reason, in sentences."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from evaluator.analysis.comparing.comparison import Comparison
from evaluator.analysis.comparing.why import Part
from evaluator.analysis.report import Report
from evaluator.report.layout import counted, interval, points


class Failure(NamedTuple):
    label: str  # in a table or a chart
    did: str  # what a model did


FAILURES = {
    "misread": Failure("right, but misread", "was right but misread by the contract's rule"),
    "looped": Failure("looped", "looped"),
    "cut_off": Failure("cut off", "was cut off"),
    "no_answer": Failure("no answer", "gave no answer"),
    "unsupported": Failure("cannot be judged", "gave an answer that cannot be judged"),
    "no_working": Failure("no working", "answered without working"),
    "mistake": Failure("mistake", "made a mistake"),
}
_VERDICTS = {
    "better": "{run} is better than {baseline}",
    "worse": "{run} is worse than {baseline}",
    "not_enough_evidence": "There is not enough evidence that {run} differs from {baseline}",
}
_WEIGHTS = ("model.id", "model.revision", "model.adapter_revision", "model.weights_revision")
_LEAST_SHARE_NAMED, _MOST_NAMED = 0.1, 3


class Names(NamedTuple):
    baseline: str
    run: str


def score_sentences(report: Report) -> list[str]:
    summary, score = report.summary, report.summary.score
    if not score.problems:
        return [f"{summary.name} has no outputs yet."]
    said = (
        f"{summary.name} scores {score.accuracy:.1%} {score.measure} on {counted(score.problems, 'problem')} "
        f"(95% interval {interval(score.accuracy_ci95)})."
    )
    name, count = max(report.summary.failures.items(), key=lambda each: each[1])
    if count:
        wrong = sum(report.summary.failures.values())
        where = f"{count:,} of its {wrong:,} wrong outputs" if wrong > 1 else "its one wrong output"
        said += f" In {where}, it {FAILURES[name].did}."
    return [said]


def verdict_sentences(comparison: Comparison, names: Names) -> list[str]:
    test, (low, high) = comparison.test, comparison.test.difference_ci95
    before, after = (side.summary.score.accuracy for side in comparison.sides.values())
    said = (
        f"{_VERDICTS[test.verdict].format(**names._asdict())} ({points(test.difference, 1)} points, "
        f"p = {test.p_value_holm:.2g}): {after:.1%} against {before:.1%} on {counted(comparison.problems, 'problem')}, "
        f"with a 95% interval of {points(low, 1)} to {points(high, 1)}."
    )
    reason = _reason(comparison, names) if test.verdict != "not_enough_evidence" else ""
    return list(
        filter(None, [f"{said} {reason}".strip(), _over_k(comparison, names), _scope(comparison, names)])
    )


def _reason(comparison: Comparison, names: Names) -> str:
    """Names the largest parts of the difference, and any clear one against it."""
    total = comparison.test.difference
    parts = sorted(comparison.why or (), key=lambda part: -part.difference / total)

    def cause(part: Part) -> str:
        if part.failure == "mistake":
            return f"is {'fewer' if part.difference > 0 else 'more'} mistakes"
        return f"is where {names.baseline if part.difference > 0 else names.run} {FAILURES[part.failure].did}"

    def size(part: Part) -> str:
        return f"{100 * abs(part.difference):.1f}"

    named = [part for part in parts if part.difference / total >= _LEAST_SHARE_NAMED][:_MOST_NAMED]
    if not named:
        return ""
    first, *rest = named
    share = round(first.difference / total, 6)
    opening = (
        f"{'All' if share >= 1 else 'Most'} of that ({size(first)})"
        if share > 0.5
        else f"Of that, {size(first)}"
    )
    *others, last = [f"{opening} {cause(first)}", *(f"{size(part)} {cause(part)}" for part in rest)]
    said = f"{', '.join(others)}, and {last}." if others else f"{last}."
    against = parts[-1]
    if against.difference / total < 0 and against.difference_ci95[0] * against.difference_ci95[1] > 0:
        said += f" Against that, {size(against)} {cause(against)}."
    return said


def _over_k(comparison: Comparison, names: Names) -> str:
    if not any(each.difference for each in comparison.pass_at_k or ()):
        return ""
    ranges: list[str] = []
    for verdict, alike in groupby(comparison.pass_at_k or (), lambda each: each.verdict):
        first, *rest = (each.k for each in alike)
        ks = f"{first} to {rest[-1]}" if rest else str(first)
        what = "not clearly different" if verdict == "not_enough_evidence" else verdict
        ranges.append(f"{what} at {'' if ranges else 'k = '}{ks}")
    return f"In pass@k, {names.run} is {', '.join(ranges)}."


def _scope(comparison: Comparison, names: Names) -> str:
    """Says what the verdict is about: two recipes, or only two models."""
    sides = comparison.sides.values()
    if comparison.test.test == "seeds":
        runs = "; ".join(
            f"{name}: {', '.join(f'{each:.1%}' for each in side.accuracies or ())}"
            for name, side in zip(names, sides, strict=True)
        )
        return f"The test allows for the spread of the training seeds ({runs})."
    changes: Mapping[str, object] = comparison.changes or {}
    models = {(side.summary.model_id, side.summary.checkpoint_step) for side in sides}
    if len(models) > 1 if comparison.changes is None else any(key in changes for key in _WEIGHTS):
        return "This is about these two models. To judge a way of training, compare groups of seeds: a1,a2,a3 b1,b2,b3."
    return ""
