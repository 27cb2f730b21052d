"""The result of a comparison, and of several together."""

from collections.abc import Iterable
from typing import NamedTuple

from evaluator.verifier.limits import Unsupported

# A match by one of these names it even inside a list or a tuple, so that a query can leave it out.
LENIENT_METHODS = (
    "percent_as_number",
    "percent_as_fraction",
    "base_omitted",
    "rounded",
    "relative_tolerance",
)


class Decision(NamedTuple):
    is_same: bool
    method: str


def all_of(attempts: Iterable[Decision | Unsupported], method: str) -> Decision:
    """Combines the entries' results. One entry that differs decides, even if another cannot be settled."""
    unsettled = None
    reported = method
    for attempt in attempts:
        if isinstance(attempt, Unsupported):
            unsettled = attempt
        elif not attempt.is_same:
            return Decision(False, method)
        elif attempt.method in LENIENT_METHODS:
            reported = attempt.method
    if unsettled is not None:
        raise unsettled
    return Decision(True, reported)
