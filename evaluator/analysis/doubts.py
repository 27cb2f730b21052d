"""The verdicts that deserve a second look, and how far they could move a score."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.analysis.stored_run import StoredRun
from evaluator.data.review_file import ReviewRow
from evaluator.scoring.judging.corrections import Case
from evaluator.scoring.judging.judge import judge
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import OVERRIDE
from evaluator.scoring.voting import vote_groups
from evaluator.verifier.compare.outcome import LENIENT_METHODS
from evaluator.verifier.lenient.generous import GENEROUS_METHODS

_NEAR = 0.02
_WIDEST = 0.05  # It takes in every near miss, and all that `rounded` accepts.
_COLUMNS = (
    "row_id",
    "problem",
    "reference",
    "extracted_answer",
    "correct",
    "verifier_supported",
    "verify_method",
    "verify_detail",
)

ProblemKey = tuple[str, str]  # its text or else its row id, and its reference


@dataclass(frozen=True)
class Range:
    """A run's score, and what it would be if every listed answer were wrong, or right."""

    run: Path
    measure: str
    listed: int
    accuracy: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class Review:
    file: Path
    rows: int
    judged: int | None  # the rows that a judge filled in
    runs: list[Range]


def doubtful(runs: Sequence[StoredRun]) -> tuple[list[ReviewRow], list[Range]]:
    """Lists each distinct answer once. Verdicts that the runs already have come along, filled in."""
    agreed = _agreed_answers(runs)
    listed = dict[Case, ReviewRow]()
    answers = [
        run.scored.drop_nulls("extracted_answer").select(_COLUMNS).unique(maintain_order=True).collect()
        for run in runs
    ]
    for run, rows in zip(runs, answers, strict=True):
        rules = run.rules
        others = {
            "": rules.changed(tolerance=_WIDEST, generous=True),
            'scoring.tolerance = "rounded" would accept it': rules.changed(tolerance="rounded"),
            "scoring.generous = true would accept it": rules.changed(generous=True),
            "rounded and generous together would accept it": rules.changed(
                tolerance="rounded", generous=True
            ),
            f"near miss: within {_NEAR:.0%} of the reference": rules.changed(tolerance=_NEAR),
        }
        for row in rows.iter_rows(named=True):
            consensus = None if row["correct"] else agreed.get((_problem(row), row["extracted_answer"]))
            if doubt := "; ".join(filter(None, (_doubt(row, others), consensus))):
                texts = row["row_id"], row["problem"] or "", row["reference"], row["extracted_answer"]
                entry = ReviewRow(run.folder.path.name, *texts, doubt)
                listed.setdefault(entry.case, entry)
    _add_earlier_verdicts(listed, runs)
    return list(listed.values()), [_range(run, rows, listed) for run, rows in zip(runs, answers, strict=True)]


def _add_earlier_verdicts(listed: dict[Case, ReviewRow], runs: Sequence[StoredRun]) -> None:
    earlier = defaultdict(list)
    for run in runs:
        for case, given in run.corrections.verdicts.items():
            earlier[case].append(given)
    for case, (given, *others) in earlier.items():
        entry = listed.get(case) or ReviewRow(
            "", case.row_id, case.problem, case.reference, case.answer, "reviewed before"
        )
        if all(each.is_right == given.is_right for each in others):
            listed[case] = replace(
                entry, verdict="right" if given.is_right else "wrong", reason=given.reason, by=given.by
            )
        else:
            listed[case] = replace(
                entry,
                doubt="earlier verdicts disagree: " + "; ".join(each.detail for each in (given, *others)),
            )


def _doubt(row: Mapping[str, Any], others: Mapping[str, ScoringRules]) -> str | None:
    method = row["verify_method"]
    if method == OVERRIDE:
        return "reviewed before"
    if row["correct"]:
        return (
            f"accepted by the lenient rule {method}"
            if method in (*LENIENT_METHODS, *GENEROUS_METHODS)
            else None
        )
    for doubt, rules in others.items():
        is_accepted = judge(
            row["reference"], row["extracted_answer"], row["problem"], rules.tolerance, rules.generous
        )
        if is_accepted and doubt:
            return doubt
        if not (is_accepted or doubt):  # Most wrong answers fail the widest rules, and need no more.
            break
    if not row["verifier_supported"]:
        return f"unsupported: {row['verify_detail']}"
    return "near miss: the units differ" if method == "unit" else None


def _problem(row: Mapping[str, Any]) -> ProblemKey:
    return row["problem"] or row["row_id"], row["reference"]


def _agreed_answers(runs: Sequence[StoredRun]) -> dict[tuple[ProblemKey, str], str]:
    """Finds the wrong answers that most samples of a run give, or that most runs do."""
    given: dict[ProblemKey, dict[int, list[str | None]]] = defaultdict(dict)
    for index, run in enumerate(runs):
        wrong = pl.when(~pl.col("correct")).then("extracted_answer")
        rows = run.rows.filter(run.is_scored if run.method.refines else pl.lit(True))
        for row in (
            rows.group_by("row_id", "problem", "reference").agg(answers=wrong).collect().iter_rows(named=True)
        ):
            given[_problem(row)].setdefault(index, []).extend(row["answers"])
    agreed: dict[tuple[ProblemKey, str], str] = {}
    for problem, by_run in given.items():
        answers = [answer for each in by_run.values() for answer in each]
        if len(answers) - answers.count(None) < 2:
            continue
        groups = vote_groups(answers)
        start = 0
        said = dict[int, str]()
        leaders = Counter[int]()
        for own in by_run.values():
            votes = Counter(group for group in groups[start : start + len(own)] if group is not None)
            start += len(own)
            for group, count in votes.items():
                if 2 * count > len(own):
                    leaders[group] += 1
                    said |= {group: f"most samples agree on it ({count} of {len(own)})"} if count > 1 else {}
        said |= {
            group: f"most runs agree on it ({count} of {len(by_run)})"
            for group, count in leaders.items()
            if 2 * count > max(2, len(by_run))
        }
        agreed |= {
            (problem, str(answer)): said[at]
            for answer, at in zip(answers, groups, strict=True)
            if at is not None and at in said
        }
    return agreed


def _range(run: StoredRun, answers: pl.DataFrame, listed: Mapping[Case, ReviewRow]) -> Range:
    texts = {case.answer for case in listed}
    is_listed = [
        Case.of("", "", "", answer).answer in texts and Case.of(problem, row_id, reference, answer) in listed
        for row_id, problem, reference, answer, *_ in answers.iter_rows()
    ]
    own = answers.filter(pl.Series(is_listed, dtype=pl.Boolean)).select("row_id", "extracted_answer").unique()
    lowest, highest = (run.score_with(own.with_columns(correct=each)).accuracy for each in (False, True))
    return Range(run.folder.path, run.scores.measure, own.height, run.scores.accuracy, lowest, highest)
