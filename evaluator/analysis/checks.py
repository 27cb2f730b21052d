"""The results of `replay`, `check` and `doctor`. Their fields are the keys of the commands' JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluator.analysis.json_form import inline, optional


@dataclass(frozen=True, kw_only=True)
class DifferingOutput:
    row_id: str
    sample: int
    call_index: int
    first_differing_token: int
    was: str
    is_: str
    was_correct: bool
    is_correct: bool
    same_prompt: bool

    @property
    def has_flipped(self) -> bool:
        return self.was_correct != self.is_correct


@dataclass(frozen=True, kw_only=True)
class Replay:
    run: Path
    determinism: str
    overrides: dict[str, object]
    problems: int
    replayed: int
    differing: int
    flipped: int
    environment_differences: dict[str, list[Any]]
    rows: list[DifferingOutput]


@dataclass(frozen=True, kw_only=True)
class MemoryNeeded:
    device: str
    claimed_bytes: int
    weight_bytes: int
    cache_bytes: int
    working_bytes: int
    free_bytes: int
    total_bytes: int
    sequences: int
    window_problems: int | None
    refusal: str | None


@dataclass(frozen=True)
class UnreadableReference:
    """Of a sealed problem, only the id is given."""

    row_id: str
    reference: str | None = optional()
    reason: str | None = optional()


@dataclass(frozen=True, kw_only=True)
class TokenBounds:
    """Each is None if the model's tokenizer is not at hand."""

    input_tokens: int | None = None
    longest_prompt_tokens: int | None = None
    max_total_tokens: int | None = None
    context_length: int | None = None


@dataclass(frozen=True, kw_only=True)
class ContractCheck:
    contract: str
    model_id: str
    model_revision: str | None
    split: str
    sealed: bool
    sealed_problems: int
    problems: int
    batches: int
    calls: int
    generation_hash: str
    data_hash: str
    scoring_hash: str
    tokens: TokenBounds = inline(TokenBounds)
    max_output_tokens: int
    memory: MemoryNeeded | None
    prompt: str | None
    prompt_row_id: str | None
    example_row_ids: list[str]
    dropped_rows: list[dict[str, str]]
    notes: list[str]
    unreadable_references: list[UnreadableReference]
    row_ids: list[str]


@dataclass(frozen=True)
class MachineCheck:
    name: str
    ok: bool
    detail: str


@dataclass(frozen=True, kw_only=True)
class DoctorReport:
    ok: bool
    checks: list[MachineCheck]
    not_checked: list[str]
    evaluator: str
    system: str
    environment: dict[str, Any] | None
    tuning: dict[str, Any] | None
    engine_settings: dict[str, Any] | None
    start_seconds: float | None
    output_tokens_per_second: float | None
