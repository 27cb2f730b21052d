"""Reward functions for reinforcement learning, in TRL's calling convention."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evaluator.chats import content_text, last_reply
from evaluator.errors import shorten
from evaluator.scoring.references import Reference, answer_of
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import score
from evaluator.scoring.verifier import Answer
from evaluator.scoring.verifier.verdict import reference_fault

TextOrChat = str | Sequence[Mapping[str, Any]]

_COLUMNS = ("answer", "ground_truth", "solution")

log = logging.getLogger(__name__)
_has_warned = False


@dataclass(frozen=True)
class _Reward:
    correct: float
    format: float
    rules: ScoringRules
    answer_field: str | None = None

    @property
    def __name__(self) -> str:
        """TRL logs each reward under its name, so rewards that differ must differ here."""
        name = f"reward_correct{self.correct:g}_format{self.format:g}"
        return name if self.rules.fallback == "none" else f"{name}_fallback"

    def __call__(
        self, completions: Sequence[TextOrChat], answer: Sequence[Reference] | None = None, **columns: Any
    ) -> list[float]:
        columns |= {"answer": answer}
        names = [self.answer_field] if self.answer_field else _COLUMNS
        if (name := next((name for name in names if columns.get(name) is not None), None)) is None:
            found = ", ".join(name for name, column in columns.items() if column is not None) or "none"
            raise TypeError(
                f"no column {' or '.join(names)} (found: {found}). Name it with make_reward(answer_field=...)."
            )
        references = columns[name]
        if isinstance(completions, str) or isinstance(references, str):
            raise TypeError(f"completions and {name} are lists, with one answer for each completion")
        if len(completions) != len(references):
            raise ValueError(
                f"{len(completions)} completions but {len(references)} answers. Give one for each."
            )
        scores = (
            score(_text_of(completion), _answer(reference, is_solution=name == "solution"), self.rules)
            for completion, reference in zip(completions, references, strict=True)
        )
        return [self.correct * each.correct + self.format * each.strict_format_valid for each in scores]


def make_reward(
    *, correct: float = 1.0, format: float = 0.0, fallback: bool = False, answer_field: str | None = None
) -> _Reward:
    """Returns a reward of `correct` for a right answer, plus `format` for strict format, right or not.

    The references are the column `answer_field`, or else the first of answer, ground_truth and solution.
    """
    return _Reward(
        float(correct), float(format), ScoringRules.from_arguments(fallback=fallback), answer_field
    )


def reward(
    completions: Sequence[TextOrChat], answer: Sequence[Reference] | None = None, **columns: Any
) -> list[float]:
    """Returns 1.0 for each completion whose boxed answer is right, and else 0.0."""
    return make_reward()(completions, answer, **columns)


def _answer(reference: Reference, *, is_solution: bool) -> Answer:
    global _has_warned
    answer = answer_of(reference, is_solution=is_solution)
    if not _has_warned and (fault := reference_fault(answer)):
        _has_warned = True
        log.warning(
            "The reference %r cannot be read (%s), so only the very same text earns its reward. "
            "This is said once; `evaluator check` lists all such references of a file.",
            *(shorten(str(answer), 80), fault),
        )
    return answer


def _text_of(completion: TextOrChat) -> str:
    """Of a chat, only the model's last message counts: a tool's reply is not its answer."""
    if isinstance(completion, str):
        return completion
    reply = last_reply([completion] if isinstance(completion, Mapping) else completion)
    return str(content_text(reply.get("content")) or "")
