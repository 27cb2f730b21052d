"""Telling a model's thought from its reply."""

from typing import NamedTuple

from evaluator.scoring.categories import ThinkingStatus


class Thinking(NamedTuple):
    """The tags around a thought, and what stands before each output of a run."""

    opening: str = "<think>"
    closing: str = "</think>"
    is_opened: bool = False  # by the prompt
    prefill: str = ""

    def split(self, output: str) -> tuple[ThinkingStatus, str, str]:
        """Returns the status, the thought and the reply of the prefill and the output together.

        The reply is what follows the last closing tag. A thought that is never closed leaves none.
        """
        text = self.prefill + output
        thought, closing, reply = text.rpartition(self.closing)
        if self.opening in reply or (self.is_opened and not closing):
            return "unclosed", text, ""
        return "closed" if closing else "none", thought + closing, reply

    def opened_by(self, prompt: str) -> bool:
        """A prompt that only speaks of the tag opens nothing."""
        return prompt.rstrip().endswith(self.opening.rstrip())

    def is_one_thought(self, output: str) -> bool:
        """Returns whether it is exactly one thought and then a reply, neither of them empty."""
        text = (self.opening if self.is_opened else "") + self.prefill + output
        thought, _, reply = text.lstrip().removeprefix(self.opening).partition(self.closing)
        has_one_pair = text.count(self.opening) == text.count(self.closing) == 1
        return (
            has_one_pair
            and text.lstrip().startswith(self.opening)
            and bool(thought.strip() and reply.strip())
        )

    def joined(self, thought: str | None, reply: str, *, is_cut_off: bool) -> str:
        """Returns one output from a thought and a reply that a server or a file kept apart."""
        if not thought or self.closing in reply:
            return reply
        opening = (
            ""
            if self.split("")[0] == "unclosed" or thought.lstrip().startswith(self.opening)
            else self.opening
        )
        is_open = (is_cut_off and not reply.strip()) or thought.rstrip().endswith(self.closing)
        return opening + thought + ("" if is_open else self.closing) + reply
