"""Plain-text pieces that the terminal reports share. All fit 80 columns."""

import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 80
_LABEL = 26

MARKS = {"better": "better", "worse": "worse", "not_enough_evidence": "~"}
GUARANTEES = {
    "fixed_batches": "gives the same tokens, in the same environment",
    "fixed_schedule": "gives the same tokens, in the same environment and memory",
    "batch_invariant": "gives the same tokens, as far as vLLM's batch-invariant mode holds",
    "none": "may give other outputs",
}


def labelled(rows: Iterable[tuple[str, str]], label_width: int = _LABEL) -> list[str]:
    return [
        textwrap.fill(
            value,
            WIDTH,
            initial_indent=f"{label:<{label_width - 1}} ",
            subsequent_indent=" " * label_width,
            break_long_words=label != "run",  # A path must stay whole, to be copied.
            break_on_hyphens=False,
        )
        or label
        for label, value in rows
    ]


def number(value: float | None, decimals: int = 0) -> str:
    return "unknown" if value is None else f"{value:,.{decimals}f}"


def share(count: int | None, total: int) -> str:
    if count is None:
        return "unknown"
    return f"{count:>{len(f'{total:,}')},} ({count / total:.1%})"


def amount(value: float) -> str:
    """Formats a count that may be a mean of counts."""
    return number(value, 0 if value == int(value) else 1)


def interval(ends: Sequence[float], decimals: int = 1) -> str:
    return f"{ends[0]:.{decimals}%}-{ends[1]:.{decimals}%}"


def points(difference: float, decimals: int = 2) -> str:
    return f"{100 * difference:+.{decimals}f}"


def p_value(value: float) -> str:
    """Keeps enough digits to show on which side of 0.05 a value lies."""
    digits = next(
        (count for count in range(2, 17) if (float(f"{value:.{count}g}") < 0.05) == (value < 0.05)), 17
    )
    return f"{value:.{digits}g}"


def verdict_words(verdict: str) -> str:
    return verdict.replace("_", " ")


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def model_name(model_id: str | None, revision: str | None) -> str:
    if model_id is None:
        return "unknown"
    return f"{model_id} @ {revision.removeprefix('sha256:')[:12]}" if revision else model_id
