"""Reward functions for reinforcement learning, in TRL's calling convention."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import isnan
from typing import Any

from evaluator.errors import nearest, shorten
from evaluator.scoring.extraction.run_on import without_echo
from evaluator.scoring.judging.copies import has_work_left
from evaluator.scoring.judging.judge import judge
from evaluator.scoring.judging.references import Reference, answer_of, unreadable
from evaluator.scoring.opened_thoughts import shows_opened_thought
from evaluator.scoring.rules import KEYWORDS, ScoringRules
from evaluator.scoring.score import score
from evaluator.util.chats import content_text, is_parts, last_reply, thought_of
from evaluator.util.hashing import text_sha256
from evaluator.verifier import Answer
from evaluator.verifier.verdict import as_text

TextOrChat = str | Sequence[Mapping[str, Any]]

_BESIDE = (("prompts", "prompt"), ("problem", "question"), ("prefill",))
_COLUMNS = ("answer", "ground_truth", "solution")

log = logging.getLogger(__name__)
_has_warned = False


@dataclass(frozen=True)
class _Reward:
    correct: float
    format: float
    rules: ScoringRules
    answer_field: str | None = None
    thought: float = 0.0

    @property
    def __name__(self) -> str:
        """A name that follows from the reward's settings."""
        # TRL logs each reward under its name, so rewards that differ must differ here.
        name = f"reward_correct{self.correct:g}_format{self.format:g}"
        name += f"_thought{self.thought:g}" if self.thought else ""
        name += "" if self.rules.fallback == "none" else "_fallback"
        if self.rules not in (ScoringRules(), ScoringRules(fallback="none")) or self.answer_field:
            name += f"_{text_sha256(repr(self))[:6]}"
        return name

    def __call__(
        self,
        completions: Sequence[TextOrChat | None],
        answer: Sequence[Reference | None] | None = None,
        **columns: Any,
    ) -> list[float | None]:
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
        prompts, problems, prefills = (_column(columns, names, len(completions)) for names in _BESIDE)
        all_rules = [
            self._rules_after(prompt or "", self.rules.prefill or prefill or "")
            for prompt, prefill in zip(prompts, prefills, strict=True)
        ]
        texts = list(map(_text_of, completions, prompts, all_rules))
        is_opened = shows_opened_thought(
            self.rules.thought,
            ((rules.prefill + text, None) for text, rules in zip(texts, all_rules, strict=True)),
        )
        return [
            self._pay(
                text,
                _answer(reference, is_solution=name == "solution"),
                _asked(problem or prompt),
                rules.changed(is_reward=True, opens_thought=rules.opens_thought or is_opened),
            )
            for text, rules, reference, prompt, problem in zip(
                texts, all_rules, references, prompts, problems, strict=True
            )
        ]

    def _pay(self, text: str, reference: Answer | None, problem: str, rules: ScoringRules) -> float | None:
        if reference is None:
            return None
        scored = score(text, reference, rules, problem)
        matches = partial(judge, reference, tolerance=rules.tolerance, generous=rules.generous)
        is_paid = scored.correct and not has_work_left(
            as_text(reference), str(scored.extracted_answer), matches
        )
        return (
            self.correct * is_paid
            + self.format * scored.strict_format_valid
            + self.thought * rules.thought.is_one_thought(text)
        )

    def _rules_after(self, prompt: TextOrChat, prefill: str) -> ScoringRules:
        """Returns the rules for the completions of one prompt."""
        # A prompt may open the thought, and a chat may end in the start of the model's reply.
        if isinstance(prompt, str):
            thinking = self.rules.thought._replace(prefill=prefill).after(prompt)
            return self.rules.changed(
                opens_thought=thinking.is_opened and not thinking.opens(prefill), prefill=prefill
            )
        if not prefill and prompt[-1].get("role") == "assistant":
            prefill = content_text(prompt[-1].get("content")) or ""
        return self.rules.changed(prefill=prefill)


def make_reward(
    *,
    correct: float = 1.0,
    format: float = 0.0,
    fallback: bool | str = False,
    thought: float = 0.0,
    answer_field: str | None = None,
    **scoring: Any,
) -> _Reward:
    """Returns a reward of `correct` for a right answer, `format` for strict format and `thought` for one sound thought.

    The references are the column `answer_field`, or else the first of answer, ground_truth and solution. The other
    keywords are the keys of [scoring], and `prefill`.
    """
    rules = ScoringRules.from_arguments(fallback=fallback, **scoring)
    return _Reward(float(correct), float(format), rules, answer_field, float(thought))


def reward(
    completions: Sequence[TextOrChat | None], answer: Sequence[Reference | None] | None = None, **columns: Any
) -> list[float | None]:
    """Returns 1.0 for each completion whose boxed or marked answer is right, None if it has no reference, or 0.0."""
    return make_reward()(completions, answer, **columns)


def compute_score(
    data_source: object,
    solution_str: str | None,
    ground_truth: Reference,
    extra_info: object = None,
    **keywords: Any,
) -> float:
    """Scores one output as `reward` does, in verl's convention. Its `reward_kwargs` may be those of `make_reward`."""
    taken = {"correct", "format", "thought", *KEYWORDS}
    for key in keywords.keys() - taken:  # verl passes keywords of its own, so only a near miss is refused.
        if guess := nearest(key, taken):
            raise TypeError(f"compute_score has no keyword {key}. Did you mean {guess}?")
    known = {key: [value] for key, value in extra_info.items()} if isinstance(extra_info, Mapping) else {}
    beside = {name: known[name] for names in _BESIDE for name in names if name in known}
    [paid] = make_reward(**{key: keywords[key] for key in taken & keywords.keys()})(
        [solution_str], [ground_truth], **beside
    )
    if paid is None:
        raise TypeError("ground_truth is None, and verl needs a number for every row. Leave such rows out.")
    return paid


def _column(columns: Mapping[str, Any], names: Sequence[str], length: int) -> Sequence[Any]:
    """Returns the first of these columns that has a value for each completion, or else Nones."""
    for column in map(columns.get, names):
        if isinstance(column, Collection) and not isinstance(column, str) and len(column) == length:
            return [each if isinstance(each, str) or is_parts(each) else None for each in column]
    return [None] * length


def _asked(prompt: TextOrChat | None) -> str:
    """Returns a prompt's text, which of a chat is the user's last message."""
    if prompt is None or isinstance(prompt, str):
        return prompt or ""
    return next(
        (str(content_text(each.get("content"))) for each in reversed(prompt) if each.get("role") == "user"),
        "",
    )


def _answer(reference: Reference | None, *, is_solution: bool) -> Answer | None:
    global _has_warned
    if reference is None or (isinstance(reference, float) and isnan(reference)):  # as pandas marks a gap
        return None
    answer = answer_of(reference, is_solution=is_solution)
    if not _has_warned and (fault := unreadable(answer)):
        _has_warned = True
        log.warning(
            "The reference %r cannot be read (%s), so only the very same text earns its reward. "
            "This is said once; `evaluator check` lists all such references of a file.",
            *(shorten(str(answer), 80), fault),
        )
    return answer


def _text_of(completion: TextOrChat | None, prompt: TextOrChat | None, rules: ScoringRules) -> str:
    """Returns a completion's text.

    Of a chat, only the model's last message counts: a tool's reply is not its answer.
    """
    if completion is None:
        return ""
    if isinstance(completion, str):
        return without_echo(completion, prompt if isinstance(prompt, str) else "")
    reply = last_reply([completion] if isinstance(completion, Mapping) else completion)
    return rules.thought.joined(thought_of(reply), str(content_text(reply.get("content")) or ""), "length")
