"""The keys of a contract's [scoring] table. Contracts, `score_output` and the rewards all take them from here."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, InstanceOf, ValidationError

from evaluator.errors import nearest
from evaluator.scoring.judging.corrections import Corrections
from evaluator.scoring.thinking import KNOWN_TAGS, THINK, Tags, Thinking
from evaluator.util.section import Section
from evaluator.verifier.lenient.tolerance import Tolerance, require_tolerance


def _require_tags(tags: object) -> object:
    is_pair = (
        isinstance(tags, list | tuple)
        and len(tags) == 2
        and all(isinstance(t, str) and t.strip() for t in tags)
    )
    if tags != "all" and not (is_pair and isinstance(tags, Sequence) and tags[1] not in tags[0]):
        raise ValueError(
            "give \"all\", or an opening tag and another, closing one, as in ['<think>', '</think>']"
        )
    return tags


class Scoring(Section):
    fallback: Literal["last_number", "stated_answer", "none"] = "stated_answer"
    box: Literal["last", "first", "final_group"] = "final_group"
    tolerance: Annotated[Tolerance, BeforeValidator(require_tolerance)] = "none"
    generous: bool = False
    thinking: Literal["exclude", "include"] = "exclude"
    thinking_tags: Annotated[Literal["all"] | list[str], BeforeValidator(_require_tags)] = "all"

    @property
    def tag_pairs(self) -> tuple[Tags, ...]:
        if self.thinking_tags == "all":
            return KNOWN_TAGS
        opening, closing = self.thinking_tags
        known = (tags for tags in KNOWN_TAGS if (tags.opening, tags.closing) == (opening, closing))
        return (next(known, THINK._replace(opening=opening, closing=closing)),)


class ScoringRules(Scoring):
    """The keys, two facts of a run's prompts, and a reviewer's verdicts."""

    opens_thought: bool = False
    prefill: str = ""
    is_reward: bool = False  # A reward pays for no answer in a thought, and takes a marked one as a box.
    corrections: InstanceOf[Corrections] = Corrections()

    @cached_property
    def thought(self) -> Thinking:
        return Thinking(self.tag_pairs, self.opens_thought, self.prefill)

    @cached_property
    def by_default_extraction(self) -> "ScoringRules | None":
        """These rules with the default keys for finding the answer, or None if they have those."""
        keys = Scoring().model_dump(exclude={"tolerance", "generous"})
        return None if self.model_dump(include=set(keys)) == keys else self.changed(**keys)

    @property
    def is_literal(self) -> bool:
        """Whether all of the output is read, with no regard to where the reply to this problem ends."""
        return self.box != "final_group" and self.fallback != "stated_answer"

    def scored_text(self, output: str) -> str:
        _, thought, reply = self.thought.split(output)
        return reply if self.thinking == "exclude" else thought + reply

    def changed(self, **keys: Any) -> Self:
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | keys)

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
