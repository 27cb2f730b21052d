"""The answer and its reason, in sentences."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from evaluator.analysis.comparing.comparison import Comparison
from evaluator.analysis.comparing.why import Part
from evaluator.analysis.statistics.paired_test import PairedTest
from evaluator.analysis.summary import Summary
from evaluator.report.document import amount, counted, interval, p_value, points


class FailureWords(NamedTuple):
    label: str  # in a table or a chart
    did: str  # what a model did


FAILURES = {
    "misread": FailureWords("right, but misread", "was right but misread by the contract's rule"),
    "looped": FailureWords("looped", "looped"),
    "cut_off": FailureWords("cut off", "was cut off"),
    "no_answer": FailureWords("ended unanswered", "ended without answering"),
    "unsupported": FailureWords("cannot be judged", "gave an answer that cannot be judged"),
    "no_working": FailureWords("no working", "answered without working"),
    "mistake": FailureWords("mistake", "made a mistake"),
}
_VERDICTS = {
    "better": "{run} is better than {baseline}",
    "worse": "{run} is worse than {baseline}",
    "not_enough_evidence": "There is not enough evidence that {run} differs from {baseline}",
}
_WEIGHTS = ("model.id", "model.revision", "model.adapter_revision", "model.weights_revision")
_LEAST_SHOWN = 0.0005  # A smaller share is printed as 0.0 points.


class SideNames(NamedTuple):
    baseline: str
    run: str


def score_sentences(summary: Summary) -> str:
    score = summary.score
    if not score.problems:
        return f"{summary.name} has no outputs yet."
    said = (
        f"{summary.name} scores {score.accuracy:.1%} {score.measure} on {counted(score.problems, 'problem')} "
        f"(95% interval {interval(score.accuracy_ci95)})."
    )
    name, count = max(summary.failures.items(), key=lambda each: each[1])
    if count:
        wrong = sum(summary.failures.values())
        where = f"{count:,} of its {wrong:,} wrong outputs" if wrong > 1 else "its one wrong output"
        said += f" In {where}, it {FAILURES[name].did}."
    return said


def verdict_sentences(comparison: Comparison, names: SideNames) -> list[str]:
    before, after = (side.summary.score.accuracy for side in comparison.sides.values())
    problems = counted(comparison.problems, "problem")
    if comparison.by_column:
        problems = f"the average of {len(comparison.by_column)} benchmarks ({problems})"
    said = [headline(comparison.test, names, before, after, problems)]
    if comparison.test.verdict != "not_enough_evidence":
        said += [reason(comparison.why, names), _only_more_often(comparison, names)]
    paragraphs = [" ".join(filter(None, said)), _over_k(comparison, names), _scope(comparison, names)]
    if comparison.steps_tested:
        paragraphs.append(f"The test allows for a choice among {comparison.steps_tested} steps of the job.")
    return list(filter(None, paragraphs))


def headline(test: PairedTest, names: SideNames, before: float, after: float, problems: str) -> str:
    low, high = test.difference_ci95
    return (
        f"{_VERDICTS[test.verdict].format(**names._asdict())} ({points(test.difference, 1)} points, "
        f"p = {p_value(test.p_value_holm)}): {after:.1%} against {before:.1%} on {problems}, "
        f"with a 95% interval of {points(low, 1)} to {points(high, 1)}."
    )


def reason(why: Sequence[Part], names: SideNames) -> str:
    """Names the parts of a difference whose intervals leave out zero, and what the others take from it."""
    total = sum(part.difference for part in why)
    if abs(total) < 1e-12:
        return ""
    parts = [part for part in why if abs(part.difference) > 1e-12]
    clear = sorted((part for part in parts if part.is_clear), key=lambda part: -abs(part.difference))
    failures = [part for part in clear if part.failure != "mistake"]
    said = []
    if ahead := [part for part in failures if part.difference * total > 0]:
        opening = _opening(ahead[0], total, is_alone=len(parts) == 1)
        said.append(
            _joined([f"{opening} {_where(ahead[0], names)}", *(_clause(part, names) for part in ahead[1:])])
        )
    if against := [part for part in failures if part.difference * total < 0]:
        said.append("Against that, " + _joined([_clause(part, names) for part in against]))
    for part in clear:
        if part.failure == "mistake":
            opening = "Where" if part.difference * total > 0 else "Against that, where"
            said.insert(
                len(said) if part.difference * total < 0 else min(1, len(ahead)),
                f"{opening} both worked through to an answer, {names.run} gained {amount(part.gained)} and lost "
                f"{amount(part.lost)} ({points(part.difference, 1)} points).",
            )
    rest = total - sum(part.difference for part in clear)
    if said and rest * total < 0 and abs(rest) >= _LEAST_SHOWN:
        said.append(f"The other parts come to {points(rest, 1)}, with not enough evidence for any one.")
    return " ".join(said)


def _opening(part: Part, total: float, *, is_alone: bool) -> str:
    share = part.difference / total
    if is_alone:
        return f"All of that ({_size(part)})"
    if share > 1 - 1e-9:
        return f"One part ({_size(part)})"
    return f"Most of that ({_size(part)})" if share > 0.5 else f"Of that, {_size(part)}"


def _clause(part: Part, names: SideNames) -> str:
    return f"{_size(part)} {_where(part, names)}"


def _size(part: Part) -> str:
    return f"{100 * abs(part.difference):.1f}"


def _where(part: Part, names: SideNames) -> str:
    return f"is where {names.baseline if part.difference > 0 else names.run} {FAILURES[part.failure].did}"


def _joined(clauses: Sequence[str]) -> str:
    *others, last = clauses
    return f"{', '.join(others)}, and {last}." if others else f"{last}."


def _only_more_often(comparison: Comparison, names: SideNames) -> str:
    """Says so if pass@k shows no more problems solved."""
    # A model gains among the mistakes also by being right more often on what it could already solve.
    gains = any(
        part.failure == "mistake" and part.is_clear and part.difference > 0 for part in comparison.why
    )
    if not (gains and comparison.pass_at_k and comparison.test.verdict == "better"):
        return ""
    most = comparison.pass_at_k[-1]
    if most.verdict == "better":
        return ""
    what = (
        "it solves fewer" if most.verdict == "worse" else "there is not enough evidence that it solves more"
    )
    return f"{names.run} is right more often, but {what} problems in {most.k} tries."


def _over_k(comparison: Comparison, names: SideNames) -> str:
    if not any(each.difference for each in comparison.pass_at_k or ()):
        return ""
    ranges: dict[str, list[str]] = defaultdict(list)
    for verdict, alike in groupby(comparison.pass_at_k or (), lambda each: each.verdict):
        first, *rest = (each.k for each in alike)
        ranges[verdict].append(f"{first} to {rest[-1]}" if rest else str(first))
    unknown = ranges.pop("not_enough_evidence", None)
    known = [
        f"{verdict} at {'' if index else 'k = '}{' and '.join(ks)}"
        for index, (verdict, ks) in enumerate(ranges.items())
    ]
    clauses = [f"{names.run} is {', '.join(known)}"] if known else []
    if unknown:
        clauses.append(f"there is not enough evidence at k = {' and '.join(unknown)}")
    return f"In pass@k, {'; '.join(clauses)}."


def _scope(comparison: Comparison, names: SideNames) -> str:
    """Says what the verdict is about: two recipes, a recipe and one model, or only two models."""
    sides = comparison.sides.values()
    if comparison.test.test == "seeds":
        return seeds_sentence(names, [side.accuracies or () for side in sides])
    changes: Mapping[str, object] = comparison.changes or {}
    models = {(side.summary.model_id, side.summary.checkpoint_step) for side in sides}
    if len(models) > 1 if comparison.changes is None else any(key in changes for key in _WEIGHTS):
        return "This is about these two models. To judge a way of training, compare groups of seeds: a1,a2,a3 b1,b2,b3."
    return ""


def seeds_sentence(names: SideNames, accuracies: Sequence[Sequence[float]]) -> str:
    """Says what the test over seeds allows for. `accuracies` has each side's scores by seed."""
    spreads = []
    models = ""
    for name, own in zip(names, accuracies, strict=True):
        if len(own) > 1:
            spreads.append(f"{name}: {', '.join(f'{each:.1%}' for each in own)}")
        else:
            models = (
                f" {name} is one model, so the verdict is about that model, and not about how it was trained."
            )
    return f"The test allows for the spread of the training seeds ({'; '.join(spreads)}).{models}"
