"""The rules by which outputs are scored, as one object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self, get_args, get_origin

from evaluator.scoring.thinking import Thinking
from evaluator.verifier.lenient.tolerance import Tolerance, require_tolerance


@dataclass(frozen=True)
class ScoringRules:
    """The fields are the keys of a contract's [scoring] table, and then two facts of the run's prompts."""

    fallback: Literal["last_number", "stated_answer", "none"] = "last_number"
    box: Literal["last", "first", "final_group"] = "last"
    tolerance: Tolerance = "none"
    generous: bool = False
    thinking: Literal["exclude", "include"] = "exclude"
    thinking_tags: Sequence[str] = ("<think>", "</think>")
    opens_thought: bool = False
    prefill: str = ""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, allowed = getattr(self, field.name), get_args(field.type)
            if get_origin(field.type) is Literal and value not in allowed:
                raise ValueError(f"{field.name} is {value!r}. Give {' or '.join(map(repr, allowed))}.")
        require_tags(self.thinking_tags)
        require_tolerance(self.tolerance)

    @cached_property
    def thought(self) -> Thinking:
        opening, closing = self.thinking_tags
        return Thinking(opening, closing, self.opens_thought, self.prefill)

    def scored_text(self, output: str) -> str:
        return self.thought.split(output)[2] if self.thinking == "exclude" else self.prefill + output

    @classmethod
    def from_table(
        cls, table: Mapping[str, Any], opens_thought: bool | None = False, prefill: str | None = ""
    ) -> Self:
        keys = {field.name: table[field.name] for field in fields(cls) if field.name in table}
        return cls(**keys, opens_thought=bool(opens_thought), prefill=prefill or "")

    @classmethod
    def from_arguments(cls, *, fallback: bool | str, **keys: Any) -> Self:
        """Returns the rules that the keywords of `score_output` and `make_reward` stand for."""
        keys["fallback"] = fallback if isinstance(fallback, str) else "last_number" if fallback else "none"
        keys["tolerance"] = require_tolerance(keys["tolerance"])
        keys["thinking_tags"] = tuple(keys["thinking_tags"])
        return cls(**keys)


def require_tags(tags: Sequence[str]) -> Sequence[str]:
    if len(tags) != 2 or not all(map(str.strip, tags)) or tags[1] in tags[0]:
        raise ValueError(
            "thinking_tags are an opening tag and another, closing one, as in ['<think>', '</think>']"
        )
    return tags
