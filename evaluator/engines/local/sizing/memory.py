"""The memory that an engine needs, and the refusal when it cannot have it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evaluator.engines.local.backend import EngineSettings, Memory, Tuning
from evaluator.engines.local.model.facts import ModelFacts
from evaluator.engines.local.sizing.machine import Machine
from evaluator.errors import EngineError

if TYPE_CHECKING:
    from evaluator.engines.local.model.weights import Weights

GIB = 1 << 30
VALUE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
WORKING_BYTES = {"cpu": GIB // 2, "cuda": 2 * GIB}  # activations, and CUDA graphs
_COPIES_OF_LOGITS = 8  # in float32; top_p sorts them


def weight_bytes(weights: "Weights", dtype: str, *, is_widened: bool) -> int:
    if not is_widened:
        return weights.float_values * VALUE_BYTES[dtype] + weights.quantised_bytes
    # The output layer also stays in 16 bits, and is in float32 twice while it is packed.
    output_layer = weights.largest_tensor * (VALUE_BYTES[dtype] + VALUE_BYTES["float32"])
    return weight_bytes(weights, "float32", is_widened=False) + output_layer


def logit_bytes(facts: ModelFacts, draft_tokens: int) -> int:
    """Returns the working memory that each sequence in flight adds."""
    return 4 * _COPIES_OF_LOGITS * (1 + draft_tokens) * facts.vocabulary_size


def plan_memory(
    weights: "Weights", tuning: Tuning, facts: ModelFacts, dtype: str, machine: Machine, share: float | None
) -> Memory:
    loaded = weight_bytes(weights, dtype, is_widened=tuning.widens_linear_layers)
    return Memory(
        weights=loaded // machine.tensor_parallel,
        working=tuning.max_num_seqs * logit_bytes(facts, tuning.draft_tokens) + WORKING_BYTES[machine.kind],
        free=machine.free_bytes,
        total=machine.total_bytes,
        share=share,
    )


def claimed_bytes(settings: EngineSettings) -> int:
    return settings.memory.weights + settings.tuning.kv_cache_bytes + settings.memory.working


def has_memory(settings: EngineSettings) -> bool:
    memory = settings.memory
    return claimed_bytes(settings) <= min(memory.free, memory.total * (memory.share or 1))


def require_memory(settings: EngineSettings, cache_bytes: int, remedies: Sequence[str] = ()) -> None:
    """Refuses an engine that would not fit with a cache of this size. `remedies` would make it need less."""
    memory = settings.memory
    cards = settings.tensor_parallel
    needed = memory.weights + cache_bytes + memory.working
    where = settings.device if cards == 1 else f"the fullest of {cards} cards"
    allowed = memory.total * (memory.share or 0)
    share = f"--gpu-memory {memory.share} is {gib(allowed)}"
    if needed > memory.total:
        has = f"{where} has {gib(memory.total)} in all"
        remedy = _larger(settings)
    elif needed > memory.free:
        has = f"{where} has {gib(memory.free)} free"
        remedy = "Free some"
    elif memory.share and needed > allowed:
        has = share
        remedy = "Raise it"
    elif allowed > memory.free:
        raise EngineError(f"too little memory: {share}, and {gib(memory.free)} are free. Lower it.")
    else:
        return
    raise EngineError(
        f"too little memory: this contract needs about {gib(needed)} ({gib(memory.weights)} of weights and "
        f"{gib(cache_bytes)} of cache), and {has}. {', or '.join([remedy, *remedies])}."
    )


def _larger(settings: EngineSettings) -> str:
    if settings.device == "cpu" or settings.engine != "vllm":
        return "Use a smaller model or a device with more memory"
    return "Use a larger card, or several with --tensor-parallel"


def gib(count: float) -> str:
    return f"{count / GIB:.1f} GiB"
