"""The keys of a contract's [scoring] table. Contracts, `score_output` and the rewards all take them from here."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ValidationError

from evaluator.errors import nearest
from evaluator.scoring.thinking import Thinking
from evaluator.util.section import Section
from evaluator.verifier.lenient.tolerance import Tolerance, require_tolerance


def _require_tags(tags: Sequence[str]) -> Sequence[str]:
    if len(tags) != 2 or not all(map(str.strip, tags)) or tags[1] in tags[0]:
        raise ValueError(
            "thinking_tags are an opening tag and another, closing one, as in ['<think>', '</think>']"
        )
    return tags


class Scoring(Section):
    fallback: Literal["last_number", "stated_answer", "none"] = "last_number"
    box: Literal["last", "first", "final_group"] = "last"
    tolerance: Annotated[Tolerance, BeforeValidator(require_tolerance)] = "none"
    generous: bool = False
    thinking: Literal["exclude", "include"] = "exclude"
    thinking_tags: Annotated[list[str], AfterValidator(_require_tags)] = ["<think>", "</think>"]


class ScoringRules(Scoring):
    """The keys, and two facts of a run's prompts."""

    opens_thought: bool = False
    prefill: str = ""

    @cached_property
    def thought(self) -> Thinking:
        opening, closing = self.thinking_tags
        return Thinking(opening, closing, self.opens_thought, self.prefill)

    def scored_text(self, output: str) -> str:
        return self.thought.split(output)[2] if self.thinking == "exclude" else self.prefill + output

    def changed(self, **keys: Any) -> Self:
        return self.model_validate(self.model_dump() | keys)

    @classmethod
    def from_table(
        cls, table: Mapping[str, Any], opens_thought: bool | None = False, prefill: str | None = ""
    ) -> Self:
        return cls(**table, opens_thought=bool(opens_thought), prefill=prefill or "")

    @classmethod
    def from_arguments(cls, *, fallback: bool | str, **keys: Any) -> Self:
        """Takes the keywords of `score_output` and `make_reward`, where `fallback` may be true or false."""
        for key in keys.keys() - set(KEYWORDS):
            guess = nearest(key, KEYWORDS)
            raise TypeError(f"there is no keyword {key}." + (f" Did you mean {guess}?" if guess else ""))
        if fallback is not True:
            keys["fallback"] = fallback or "none"
        try:
            return cls.model_validate(keys, strict=False)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(
                f"{first['loc'][0]} is {first['input']!r}: {first['msg'].removeprefix('Value error, ')}."
            ) from None


KEYWORDS = (*Scoring.model_fields, "prefill")
