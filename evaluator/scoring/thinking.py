"""Telling a model's thought from its reply."""

import re
from functools import lru_cache
from typing import NamedTuple

from evaluator.scoring.categories import ThinkingStatus


class Tags(NamedTuple):
    opening: str
    closing: str
    forced: str = "{}"  # what a thinking budget writes to close the thought, around the closing tag

    @property
    def forced_closing(self) -> str:
        return self.forced.format(self.closing)


THINK = Tags("<think>", "</think>", "\n{}\n\n")
KNOWN_TAGS = (
    THINK,
    # gpt-oss, with its special tokens and without them
    Tags("<|channel|>analysis<|message|>", "<|channel|>final<|message|>", "<|end|><|start|>assistant{}"),
    Tags("<|channel|>analysis<|message|>", "assistantfinal"),
    Tags("<|channel>thought", "<channel|>"),  # Gemma-4
    Tags("[THINK]", "[/THINK]"),  # Mistral
    Tags("<seed:think>", "</seed:think>"),
    Tags("<|open|>think<|sep|>", "<|close|>think<|sep|>"),  # Kimi
    Tags("◁think▷", "◁/think▷"),
    Tags("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere
    Tags("<|begin_of_thought|>", "<|end_of_thought|>", "\n\n{}\n\n"),  # OpenThinker
)
# Other tools may leave these in the text, and go on generating or padding after them.
_END_TOKEN = re.compile(
    r"<(?:\|(?:im_end|endoftext|end_of_text|eot_id|return|END_RESPONSE|END_OF_TURN_TOKEN)\|>|\|end\|>(?!<\|start)"
    r"|/s>|eos>|pad>|end_of_turn>|turn\|>|seed:eos>|｜end▁of▁sentence｜>|\|close\|>response)"
)


class Thinking(NamedTuple):
    """The tags that may stand around a thought, and what stands before each output of a run."""

    pairs: tuple[Tags, ...] = KNOWN_TAGS
    is_opened: bool = False  # by the prompt
    prefill: str = ""

    def split(self, output: str) -> tuple[ThinkingStatus, str, str]:
        """Returns the status, the thought and the reply of the prefill and the output together.

        The reply runs from the last closing tag to any end token. A thought that is never closed leaves none.
        """
        text = self.prefill + before_end_token(output)
        if not self.has_tag(text):
            return ("unclosed", text, "") if self.is_opened else ("none", "", text)
        start = max(
            text.rfind(tags.closing) + len(tags.closing) if tags.closing in text else 0 for tags in self.pairs
        )
        if self.opens(text[start:]):
            return "unclosed", text, ""
        return "closed", text[:start], text[start:]

    def opens(self, text: str) -> bool:
        return self.has_tag(text) and any(tags.opening in text for tags in self.pairs)

    def closes(self, text: str) -> bool:
        return self.has_tag(text) and any(tags.closing in text for tags in self.pairs)

    def has_tag(self, text: str) -> bool:
        return _has_tag(self.pairs, text)

    def open_tags(self, output: str) -> Tags:
        """Returns the tags of the thought that an output leaves open."""
        return max(self.pairs, key=lambda tags: (self.prefill + output).rfind(tags.opening))

    def after(self, prompt: str) -> "Thinking":
        """Returns the rules for the outputs of a prompt. A prompt that only speaks of a tag opens nothing."""
        ending = prompt.removesuffix(self.prefill).rstrip()
        opened = tuple(tags for tags in self.pairs if ending.endswith(tags.opening.rstrip()))
        return self._replace(pairs=tuple(dict.fromkeys((*opened, *self.pairs))), is_opened=bool(opened))

    def is_opened_by(self, prompt: str) -> bool:
        return self.has_tag(prompt) and self.after(prompt).is_opened

    def closes_unopened(self, output: str) -> bool:
        text = self.prefill + before_end_token(output)
        return self.closes(text) and not self.opens(text)

    def is_one_thought(self, output: str) -> bool:
        """Returns whether an output is exactly one thought and then a reply, neither of them empty."""
        for opening, closing, _ in self.pairs:
            text = ((opening if self.is_opened else "") + self.prefill + before_end_token(output)).lstrip()
            if text.startswith(opening) and text.count(opening) == text.count(closing) == 1:
                return all(map(str.strip, text.removeprefix(opening).split(closing)))
        return False

    def joined(self, thought: str | None, reply: str, finish_reason: str | None) -> str:
        """Returns one output from a thought and a reply that a server or a file kept apart."""
        if not thought or self.closes(reply):
            return reply
        if finish_reason in ("stop", "eos") and not reply.strip():
            return thought  # It ended by itself, so the server took its reply for a thought.
        opening, closing, _ = self.open_tags(thought)
        has_opening = self.split("")[0] == "unclosed" or thought.lstrip().startswith(opening)
        is_open = (finish_reason == "length" and not reply.strip()) or thought.rstrip().endswith(closing)
        return ("" if has_opening else opening) + thought + ("" if is_open else closing) + reply


@lru_cache(maxsize=4)  # Each step of scoring asks of the same output.
def _has_tag(pairs: tuple[Tags, ...], text: str) -> bool:
    bracketed, others = _searches(pairs)
    return any(tag in text for tag in others) or ("<" in text and bracketed.search(text) is not None)


@lru_cache(maxsize=64)
def _searches(pairs: tuple[Tags, ...]) -> tuple[re.Pattern[str], set[str]]:
    """Returns the searches that find the tags."""
    # Most tags begin with <, and one search finds any of those.
    tags = {tag for pair in pairs for tag in pair[:2]}
    rests = [re.escape(tag[1:]) for tag in tags if tag[0] == "<"] or ["(?!)"]
    return re.compile(f"<(?:{'|'.join(rests)})"), {tag for tag in tags if tag[0] != "<"}


def before_end_token(output: str) -> str:
    found = _END_TOKEN.search(output) if "<" in output else None
    return output if found is None else output[: found.start()]
