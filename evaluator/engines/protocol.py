"""All that the runner knows of an engine: token ids in, token ids out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Capacity:
    """The room that vLLM needs to take a whole batch at once."""

    max_model_len: int
    max_num_seqs: int
    max_num_batched_tokens: int
    block_size: int
    kv_cache_blocks: int
    kv_cache_bytes: int


@dataclass(frozen=True)
class EngineSettings:
    """Everything that an engine is started with. Contracts with equal settings share one."""

    engine: str
    model_folder: Path
    dtype: str
    seed: int
    device: str  # "cpu" or "cuda:N"
    gpu_memory: float | None  # the share of the card that the user allows, if they said
    needed_bytes: int
    capacity: Capacity


@dataclass(frozen=True)
class Decoding:
    """Greedy, until an end token, the token limit, or `should_stop(generated ids)`."""

    max_new_tokens: int
    end_token_ids: tuple[int, ...]
    should_stop: Callable[[Sequence[int]], bool] | None = None


class Engine(Protocol):
    def generate(self, prompts: Sequence[Sequence[int]], decoding: Decoding) -> list[list[int]]:
        """Runs the prompts as one batch. Each result has its end token, if any, and no padding."""

    def effective_settings(self) -> dict[str, object]:
        """What the engine itself says it is running with."""

    def close(self) -> None: ...
