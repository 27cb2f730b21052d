"""The values of the scoring columns."""

from typing import Literal, get_args

ExtractionMethod = Literal["last_boxed", "stated_answer", "last_number", "none"]
ThinkingStatus = Literal["none", "closed", "unclosed"]
FormatStatus = Literal[
    "valid", "wrapped_box", "text_before_box", "text_after_box", "unclosed_box", "empty_box", "no_box"
]
ErrorCategory = Literal[
    "correct_compliant", "correct_noncompliant", "wrong_answer", "unsupported_expression", "no_answer"
]
Failure = Literal["misread", "looped", "cut_off", "no_answer", "unsupported", "no_working", "mistake"]

EXTRACTION_METHODS: tuple[str, ...] = get_args(ExtractionMethod)
THINKING_STATUSES: tuple[str, ...] = get_args(ThinkingStatus)
FORMAT_STATUSES: tuple[str, ...] = get_args(FormatStatus)
ERROR_CATEGORIES: tuple[str, ...] = get_args(ErrorCategory)
FAILURES: tuple[str, ...] = get_args(Failure)
