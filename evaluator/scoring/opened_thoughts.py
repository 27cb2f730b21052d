"""Telling from a set of outputs that their prompt, which is not known, opened the thought."""

from collections.abc import Iterable

from evaluator.scoring.extraction.ending import looks_ended
from evaluator.scoring.thinking import Thinking

_LEAST_SHARE = 0.05


def shows_opened_thought(thinking: Thinking, outputs: Iterable[tuple[str, str | None]]) -> bool:
    """Returns whether outputs, each with its finish reason, close a thought that they never opened."""
    total = closed = finished = 0
    for output, finish_reason in outputs:
        closes = thinking.closes_unopened(output)
        total += 1
        closed += closes
        finished += closes or looks_ended(output, finish_reason)
    # Most finished outputs must do so, and a twentieth of all, so that a stray tag decides nothing.
    return 2 * closed > finished and closed >= _LEAST_SHARE * total
