"""Scoring one output."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evaluator.scoring.categories import ErrorCategory, ExtractionMethod, FormatStatus, ThinkingStatus
from evaluator.scoring.extraction.extract import extract
from evaluator.scoring.extraction.format import format_status, has_text_after
from evaluator.scoring.judging.answer_lists import listed_pairs
from evaluator.scoring.judging.copies import restates_problem
from evaluator.scoring.judging.options import is_same_option
from evaluator.scoring.judging.references import Reference, answer_of, stated_reference
from evaluator.scoring.prose.stated_answer import COMMA_PAIR
from evaluator.scoring.prose.values import plain_numbers
from evaluator.scoring.rules import ScoringRules
from evaluator.verifier import Answer, Verdict, verify
from evaluator.verifier.verdict import as_text

OVERRIDE = "override"
_INDEFINITE = re.compile(r"\\int(?![a-z]|\s*+[_^]|\\limits)")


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
    thinking_status, thought, reply = rules.thought.split(output)
    output = reply if rules.thinking == "exclude" else thought + reply
    answer, method, _, answer_box, last_box = extract(output, rules, problem or "", is_cut_off(finish_reason))
    status = format_status(output, last_box)
    verdict = None if answer is None else corrected(reference, answer, problem, row_id, rules)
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


def is_cut_off(finish_reason: str | None) -> bool | None:
    return None if finish_reason is None else finish_reason in ("length", "loop")


def corrected(
    reference: Answer, answer: str, problem: str | None, row_id: str, rules: ScoringRules
) -> Verdict:
    """Returns a reviewer's verdict where there is one that differs, and else the verifier's."""
    verdict = judge(reference, answer, problem or "", rules)
    if correction := rules.corrections.find(problem, row_id, str(reference), answer):
        given = Verdict("equivalent" if correction.is_right else "different", OVERRIDE, correction.detail)
        return verdict if verdict.status == given.status else given
    return verdict


def judge(reference: Answer, answer: str, problem: str, rules: ScoringRules) -> Verdict:
    """Verifies an answer in the light of its problem, which may list options or hold the expression to work out."""
    if isinstance(reference, str) and (pairs := listed_pairs(reference, answer)):
        verdicts = [judge(*pair, problem, rules) for pair in pairs]
        return next(filter(None, verdicts), verdicts[0])
    reference = stated_reference(reference) if isinstance(reference, str) else as_text(reference)
    verdict = verify(reference, answer, rules.tolerance, rules.generous)
    if not verdict and COMMA_PAIR.fullmatch(reference) and answer == reference.replace(",", "."):
        return Verdict("equivalent", "exact")  # The answer shows that the reference has a decimal comma.
    if not verdict and COMMA_PAIR.fullmatch(answer):
        verdict = verify(reference, plain_numbers(answer), rules.tolerance, rules.generous) or verdict
    if (
        not verdict and rules.generous and _INDEFINITE.search(problem)
    ):  # The reference may leave out its constant.
        verdict = verify(f"{reference} + C", answer, generous=True) or verdict
    if verdict and restates_problem(reference, answer, problem, rules):
        return Verdict("different", "restates_problem")
    if not verdict and is_same_option(reference, answer, problem, rules):
        return Verdict("equivalent", "option_value")
    return verdict


def _category(verdict: Verdict | None, status: FormatStatus) -> ErrorCategory:
    if verdict is None:
        return "no_answer"
    if verdict.status == "equivalent":
        return "correct_compliant" if status == "valid" else "correct_noncompliant"
    return "wrong_answer" if verdict.status == "different" else "unsupported_expression"
