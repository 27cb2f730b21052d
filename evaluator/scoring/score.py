"""Scoring one output."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evaluator.scoring.categories import (
    ErrorCategory,
    ExtractionMethod,
    Failure,
    FormatStatus,
    ThinkingStatus,
)
from evaluator.scoring.extraction.extract import Extraction, extract
from evaluator.scoring.extraction.format import format_status, has_text_after
from evaluator.scoring.failures import failure_of
from evaluator.scoring.judging.judge import judge
from evaluator.scoring.judging.references import Reference, answer_of
from evaluator.scoring.rules import ScoringRules
from evaluator.verifier import Answer, Verdict

OVERRIDE = "override"


@dataclass(frozen=True)
class Score:
    """The scoring columns of a row. With no answer to verify, the three verifier columns are None."""

    extracted_answer: str | None
    extraction_method: ExtractionMethod
    strict_format_valid: bool
    format_status: FormatStatus
    has_box: bool
    text_after_box: bool
    correct: bool
    verifier_supported: bool | None
    verify_method: str | None
    verify_detail: str | None
    error_category: ErrorCategory
    thinking_status: ThinkingStatus = "none"
    failure: Failure | None = None  # why it is wrong, if it is


def score_output(
    output: str,
    reference: Reference,
    *,
    fallback: bool | str = True,
    problem: str | None = None,
    finish_reason: str | None = None,
    **scoring: Any,
) -> Score:
    """Extracts the answer, judges the format and verifies. It takes the keys of [scoring], and `prefill`."""
    if not isinstance(output, str):
        raise TypeError(
            f"score_output takes one output as text, not a {type(output).__name__}. "
            'For many, use evaluator.score([{"output": ..., "answer": ...}, ...]).'
        )
    rules = ScoringRules.from_arguments(fallback=fallback, **scoring)
    return score(output, answer_of(reference), rules, problem, finish_reason)


# The columns that `score_row` reads.
SCORED_COLUMNS = ("row_id", "output", "reference", "problem", "finish_reason")


def score_row(row: Mapping[str, Any], rules: ScoringRules) -> Score:
    return score(row["output"], row["reference"], rules, row["problem"], row["finish_reason"], row["row_id"])


def score(
    output: str,
    reference: Answer,
    rules: ScoringRules,
    problem: str | None = None,
    finish_reason: str | None = None,
    row_id: str = "",
) -> Score:
    found = extract(output, rules, problem or "", finish_reason)
    answer = found.answer
    box = found.box
    status = "no_box" if found.is_in_thought else format_status(found.text, found.last_box)
    verdict = None if answer is None else corrected(reference, answer, problem, row_id, rules)
    category = _category(verdict, status)
    row: dict[str, Any] = {
        "output": output,
        "reference": reference,
        "problem": problem,
        "finish_reason": finish_reason,
    }
    row |= {"row_id": row_id, "extracted_answer": answer, "error_category": category}
    return Score(
        extracted_answer=answer,
        extraction_method=found.method,
        strict_format_valid=status == "valid",
        format_status=status,
        has_box=box is not None,
        text_after_box=box is not None and has_text_after(found.text, box),
        correct=verdict is not None and verdict.status == "equivalent",
        verifier_supported=None if verdict is None else verdict.status != "unsupported",
        verify_method=None if verdict is None else verdict.method,
        verify_detail=None if verdict is None else verdict.detail,
        error_category=category,
        failure=None if verdict else failure_of_row(row, rules, found),
        thinking_status=found.thinking_status,
    )


def failure_of_row(row: Mapping[str, Any], rules: ScoringRules, found: Extraction | None = None) -> Failure:
    """Returns why a wrong output is wrong. `found` is its extraction under these rules, if that is at hand."""
    usual = rules.by_default_extraction
    if usual or found is None:
        found = extract(row["output"], usual or rules, row["problem"] or "", row["finish_reason"])
    is_other = found.answer not in (None, row["extracted_answer"])
    if is_other and corrected(row["reference"], str(found.answer), row["problem"], row["row_id"], rules):
        return "misread"
    return failure_of(found, row["error_category"], row["output"], row["finish_reason"], rules.thought)


def corrected(
    reference: Answer, answer: str, problem: str | None, row_id: str, rules: ScoringRules
) -> Verdict:
    """Returns a reviewer's verdict where there is one that differs, and else the verifier's."""
    verdict = judge(reference, answer, problem, rules.tolerance, rules.generous)
    if correction := rules.corrections.find(problem, row_id, str(reference), answer):
        given = Verdict("equivalent" if correction.is_right else "different", OVERRIDE, correction.detail)
        return verdict if verdict.status == given.status else given
    return verdict


def _category(verdict: Verdict | None, status: FormatStatus) -> ErrorCategory:
    if verdict is None:
        return "no_answer"
    if verdict.status == "equivalent":
        return "correct_compliant" if status == "valid" else "correct_noncompliant"
    return "wrong_answer" if verdict.status == "different" else "unsupported_expression"
