"""Scoring one output."""

from dataclasses import dataclass
from typing import Any

from evaluator.scoring.categories import ErrorCategory, ExtractionMethod, FormatStatus, ThinkingStatus
from evaluator.scoring.extraction import extract
from evaluator.scoring.format import format_status, has_text_after
from evaluator.scoring.references import Reference, answer_of
from evaluator.scoring.rules import ScoringRules
from evaluator.verifier import Answer, Verdict, verify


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


def score_output(output: str, reference: Reference, *, fallback: bool | str = True, **scoring: Any) -> Score:
    """Extracts the answer, judges the format and verifies. It takes the keys of [scoring], and `prefill`."""
    return score(output, answer_of(reference), ScoringRules.from_arguments(fallback=fallback, **scoring))


def score(output: str, reference: Answer, rules: ScoringRules) -> Score:
    thinking_status, output = rules.thought.split(output)[0], rules.scored_text(output)
    answer, method, _, answer_box, last_box = extract(output, rules)
    status = format_status(output, last_box)
    verdict = None if answer is None else verify(reference, answer, rules.tolerance, rules.generous)
    return Score(
        extracted_answer=answer,
        extraction_method=method,
        strict_format_valid=status == "valid",
        format_status=status,
        has_box=answer_box is not None,
        text_after_box=answer_box is not None and has_text_after(output, answer_box),
        correct=verdict is not None and verdict.status == "equivalent",
        verifier_supported=None if verdict is None else verdict.status != "unsupported",
        verify_method=None if verdict is None else verdict.method,
        verify_detail=None if verdict is None else verdict.detail,
        error_category=_category(verdict, status),
        thinking_status=thinking_status,
    )


def _category(verdict: Verdict | None, status: FormatStatus) -> ErrorCategory:
    if verdict is None:
        return "no_answer"
    if verdict.status == "equivalent":
        return "correct_compliant" if status == "valid" else "correct_noncompliant"
    return "wrong_answer" if verdict.status == "different" else "unsupported_expression"
