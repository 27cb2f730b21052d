"""Reward functions for reinforcement learning, in TRL's calling convention."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import score
from evaluator.scoring.verifier import Answer

TextOrChat = str | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class _Reward:
    correct: float
    format: float
    rules: ScoringRules

    @property
    def __name__(self) -> str:
        """TRL logs each reward under its name, so rewards that differ must differ here."""
        name = f"reward_correct{self.correct:g}_format{self.format:g}"
        return name if self.rules.fallback == "none" else f"{name}_fallback"

    def __call__(
        self, completions: Sequence[TextOrChat], answer: Sequence[Answer], **_: object
    ) -> list[float]:
        if isinstance(completions, str) or isinstance(answer, str):
            raise TypeError("completions and answer are lists, with one answer for each completion")
        if len(completions) != len(answer):
            raise ValueError(f"{len(completions)} completions but {len(answer)} answers. Give one for each.")
        scores = (
            score(_text_of(completion), reference, self.rules)
            for completion, reference in zip(completions, answer, strict=True)
        )
        return [self.correct * each.correct + self.format * each.strict_format_valid for each in scores]


def make_reward(*, correct: float = 1.0, format: float = 0.0, fallback: bool = False) -> _Reward:
    """Returns a reward of `correct` for a right answer, plus `format` for strict format, right or not."""
    return _Reward(float(correct), float(format), ScoringRules.from_arguments(fallback=fallback))


def reward(completions: Sequence[TextOrChat], answer: Sequence[Answer], **_: object) -> list[float]:
    """Returns 1.0 for each completion whose boxed answer is right, and else 0.0."""
    return make_reward()(completions, answer)


def _text_of(completion: TextOrChat) -> str:
    """Of a chat, only the model's last message counts: a tool's reply is not its answer."""
    if isinstance(completion, str):
        return completion
    messages = [completion] if isinstance(completion, Mapping) else completion
    own = [message for message in messages if message.get("role", "assistant") == "assistant"]
    content = own[-1].get("content") if own else None
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part.get("text") or "" for part in content)
