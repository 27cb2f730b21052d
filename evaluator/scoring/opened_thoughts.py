"""Telling from a set of outputs that their prompt, which is not known, opened the thought."""

from dataclasses import dataclass

from evaluator.scoring.extraction.ending import looks_ended
from evaluator.scoring.thinking import Thinking

_LEAST_SHARE = 0.05


@dataclass
class OpenedThoughts:
    """Counts the outputs of one run, file or batch that close a thought which they never opened."""

    thinking: Thinking
    outputs: int = 0
    closed: int = 0
    finished: int = 0

    def add(self, output: str, finish_reason: str | None = None) -> None:
        closes = self.thinking.closes_unopened(output)
        self.outputs += 1
        self.closed += closes
        self.finished += closes or looks_ended(output, finish_reason)

    def __bool__(self) -> bool:
        """Most finished outputs must do so, and a twentieth of all, so that a stray tag decides nothing."""
        return 2 * self.closed > self.finished and self.closed >= _LEAST_SHARE * self.outputs
