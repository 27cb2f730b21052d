"""The likeliest cause of a run's loss against its baseline."""

from collections.abc import Callable, Mapping
from typing import Any

from evaluator.analysis.summary import Summary
from evaluator.errors import listed, shorten

# Each can bring on those after it, so the first that is large enough is named.
_SYMPTOMS: dict[str, Callable[[Summary], int | None]] = {
    "outputs cut off by the token limit": lambda run: run.truncated,
    "thoughts that never ended": lambda run: (run.thinking_statuses or {}).get("unclosed"),
    "outputs with no answer": lambda run: run.error_categories["no_answer"],
    "outputs with no box": lambda run: run.score.scored - run.last_boxed_extractions,
    "answers that the verifier cannot read": lambda run: run.error_categories["unsupported_expression"],
    "wrong answers": lambda run: run.error_categories["wrong_answer"],
    "outputs not in strict format": lambda run: run.score.scored - run.strict_format_valid,
}


def likeliest_cause(
    before: Summary, now: Summary, rejudged: int, keys: Mapping[str, list[Any]]
) -> str | None:
    """Names the first symptom that explains half of the loss, and the keys that changed.

    `rejudged` counts the problems on which an unchanged output got another verdict.
    """
    formats = before.strict_format_valid / before.score.scored - now.strict_format_valid / now.score.scored
    loss = max(before.score.accuracy - now.score.accuracy, formats)
    symptom = None
    if loss > 0 and rejudged / now.score.problems >= loss / 2:
        symptom = f"the same outputs got other verdicts on {rejudged:,} of {now.score.problems:,} problems"
    for name, count in _SYMPTOMS.items() if loss > 0 and not symptom else ():
        old, new = count(before), count(now)
        if (
            old is not None
            and new is not None
            and new / now.score.scored - old / before.score.scored >= loss / 2
        ):
            out_of = "" if before.score.scored == now.score.scored else f" of {before.score.scored:,}"
            symptom = f"{name} went from {old:,}{out_of} to {new:,} of {now.score.scored:,}"
            break
    changed = [
        f"{key} changed from {shorten(str(old), 30)} to {shorten(str(new), 30)}"
        for key, (old, new) in keys.items()
    ]
    return ", after ".join(filter(None, (symptom, listed(changed, "; ", most=3)))) or None
