"""The flags of the commands that make runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evaluator.errors import InputError


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    overrides: Mapping[str, object]
    out: Path
    fresh: bool = False
    unseal: str | None = None
    trust_scorer: bool = False
    checkpoints: Path | None = None
    reuse: bool = False
    watch: bool = False
    checkpoint_step: int | None = None

    def __post_init__(self) -> None:
        if self.fresh and self.reuse:
            raise InputError("--fresh always generates, and --reuse avoids it. Give one.")
        if self.unseal is not None and not self.unseal.strip():
            raise InputError('--unseal needs a reason, as in --unseal "final figure for the paper".')
        if self.checkpoints and self.checkpoint_step is not None:
            raise InputError("checkpoints gives each run its own step. Leave checkpoint_step out.")
        if self.checkpoint_step is not None and (
            type(self.checkpoint_step) is not int or self.checkpoint_step < 0
        ):
            raise InputError(f"checkpoint_step is {self.checkpoint_step!r}. Give a whole number, from 0.")
