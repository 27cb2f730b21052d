"""The rules by which outputs are scored, as one object."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self


@dataclass(frozen=True)
class ScoringRules:
    """The fields are the keys of a contract's [scoring] table."""

    fallback: Literal["last_number", "none"] = "last_number"

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        return cls(**{field.name: table[field.name] for field in fields(cls) if field.name in table})

    @classmethod
    def from_arguments(cls, *, fallback: bool) -> Self:
        """Returns the rules that the keywords of `score_output` and `make_reward` stand for."""
        return cls(fallback="last_number" if fallback else "none")
