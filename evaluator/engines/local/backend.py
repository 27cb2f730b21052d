"""What vLLM and transformers have in common: token ids in, token ids out."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from evaluator.errors import EngineError


class TokenRequest(NamedTuple):
    token_ids: Sequence[int]
    seed: int | None = None  # when sampling, the one source of this output's random numbers
    max_tokens: int | None = None  # in place of the decoding's
    written: int = 0  # So many of the last tokens are the output's start, which `should_stop` is given too.

    @property
    def start_of_output(self) -> list[int]:
        return list(self.token_ids[len(self.token_ids) - self.written :])


class TokenOutput(NamedTuple):
    token_ids: list[int]
    logprobs: list[float] | None = None  # the model's own, before temperature, top_k and top_p
    score: float | None = None


Finished = list[tuple[int, TokenOutput]]  # the index of each request, and what was generated for it


@dataclass(frozen=True)
class Tuning:
    """How an engine is fed, sized and sped up. Each of these can change an output, so a run stores them."""

    max_model_len: int
    max_num_seqs: int
    max_num_batched_tokens: int
    block_size: int
    kv_cache_blocks: int
    kv_cache_bytes: int  # an estimate: vLLM's own layers decide
    shares_prefixes: bool
    draft_tokens: int
    batch_invariant: bool
    chunks_prompts: bool
    max_adapter_rank: int
    compiles: bool  # on a GPU
    schedules_ahead: bool
    admission_share: float  # Waiting prompts are admitted once this share of the places is free.
    widens_linear_layers: bool
    kv_cache_limit: int  # the most bytes that vLLM's layers may decide on, or 0 for no limit
    # The problems in a window of a continuous run. An engine is started without knowing it.
    window_problems: int = field(compare=False)


@dataclass(frozen=True)
class Memory:
    """What an engine needs of each device, and what it may have, in bytes."""

    weights: int
    working: int
    free: int
    total: int
    share: float | None  # of the total, if the user gave one


@dataclass(frozen=True)
class EngineSettings:
    """Everything that an engine is started with. Contracts with equal settings share one, whatever their weights."""

    engine: str
    architecture: str  # is the same for models whose weights can take each other's place
    model_folder: Path = field(compare=False)
    model_revision: str = field(compare=False)
    dtype: str
    device: str  # "cpu" or "cuda:N"
    memory: Memory = field(compare=False)
    tuning: Tuning
    tensor_parallel: int = 1
    classifies: bool = False  # It is a reward model, whose outputs have a score and no tokens.

    @property
    def weights(self) -> tuple[Path, str]:
        return self.model_folder, self.model_revision

    @property
    def uses_gpu_adapter_kernels(self) -> bool:
        return self.engine == "vllm" and self.device != "cpu" and self.tuning.max_adapter_rank > 0


class Sampling(NamedTuple):
    temperature: float
    top_p: float
    top_k: int
    min_p: float = 0.0


def require_placed(folder: str, unplaced: Collection[str]) -> None:
    """Refuses an adapter with a tensor that the engine has no place for."""
    # An engine passes over a tensor of an adapter that it cannot place, and so would score another model.
    if unplaced:
        raise EngineError(
            f"the engine has no place for {min(unplaced)} of the adapter in {folder}. Check target_modules in its "
            "adapter_config.json, or merge it into its model and give that as model.id."
        )


class Adapter(NamedTuple):
    folder: str
    pin: str


@dataclass(frozen=True)
class Decoding:
    """How tokens are chosen.

    An output goes on until an end token, the token limit, or `should_stop(generated ids)`.
    """

    max_new_tokens: int
    end_token_ids: tuple[int, ...]
    should_stop: Callable[[Sequence[int]], bool] | None = None
    sampling: Sampling | None = None  # greedy without
    logprobs: bool = False
    adapter: Adapter | None = None
    penalties: Mapping[str, float] = field(default_factory=dict)  # by vLLM's names


OnTokens = Callable[[int], None]
# Yields outputs as they end, and between them counts of new tokens.
GenerateTokens = Callable[[Sequence[TokenRequest]], Iterator[Finished | int]]


class Backend(Protocol):
    def generate(
        self, requests: Sequence[TokenRequest], decoding: Decoding, on_step: OnTokens
    ) -> Iterator[Finished]:
        """Yields outputs as they end, with their end token, if any, and no padding.

        Up to `max_num_seqs` requests run as one batch; more wait, in order, for a free place. Nothing from an
        earlier call may affect this one. After each step, `on_step` gets the tokens made so far.
        """

    def reload(self, settings: EngineSettings) -> None:
        """Loads other weights of the same architecture in place."""

    def effective_settings(self) -> dict[str, object]:
        """Returns what the engine itself says it is running with."""

    def close(self) -> None: ...
