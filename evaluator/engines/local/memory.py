"""The memory that an engine needs, and the refusal when it cannot have it."""

from typing import TYPE_CHECKING

from evaluator.engines.local.backend import EngineSettings, Memory, Tuning
from evaluator.engines.local.environment import Machine
from evaluator.engines.local.model_facts import ModelFacts
from evaluator.errors import EngineError

if TYPE_CHECKING:
    from evaluator.engines.local.weights import Weights

GIB = 1 << 30
VALUE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
_WORKING_BYTES = {"cpu": GIB // 2, "cuda": 2 * GIB}  # activations, and CUDA graphs
_COPIES_OF_LOGITS = 8  # in float32; top_p sorts them


def weight_bytes(weights: "Weights", dtype: str, *, is_widened: bool) -> int:
    if not is_widened:
        return weights.float_values * VALUE_BYTES[dtype] + weights.quantised_bytes
    # The output layer also stays in 16 bits, and is in float32 twice while it is packed.
    output_layer = weights.largest_tensor * (VALUE_BYTES[dtype] + VALUE_BYTES["float32"])
    return weight_bytes(weights, "float32", is_widened=False) + output_layer


def plan_memory(
    weights: "Weights", tuning: Tuning, facts: ModelFacts, dtype: str, machine: Machine, share: float | None
) -> Memory:
    loaded = weight_bytes(weights, dtype, is_widened=tuning.widens_linear_layers)
    logits = 4 * _COPIES_OF_LOGITS * tuning.max_num_seqs * (1 + tuning.draft_tokens) * facts.vocabulary_size
    return Memory(
        weights=loaded // machine.tensor_parallel,
        working=logits + _WORKING_BYTES[machine.kind],
        free=machine.free_bytes,
        total=machine.total_bytes,
        share=share,
    )


def require_memory(settings: EngineSettings, cache_bytes: int) -> None:
    """Refuses an engine that would not fit with a cache of this size, and names only remedies that can work."""
    memory, cards = settings.memory, settings.tensor_parallel
    needed = memory.weights + cache_bytes + memory.working
    where = settings.device if cards == 1 else f"the fullest of {cards} cards"
    allowed = memory.total * (memory.share or 0)
    share = f"--gpu-memory {memory.share} is {_gib(allowed)}"
    if needed > memory.total:
        limit, has, remedy = memory.total, f"{where} has {_gib(memory.total)} in all", _larger(settings)
    elif needed > memory.free:
        limit, has, remedy = memory.free, f"{where} has {_gib(memory.free)} free", "Free some"
    elif memory.share and needed > allowed:
        limit, has, remedy = int(allowed), share, "Raise it"
    elif allowed > memory.free:
        raise EngineError(f"too little memory: {share}, and {_gib(memory.free)} are free. Lower it.")
    else:
        return
    if memory.weights + _WORKING_BYTES[settings.device.partition(":")[0]] < min(limit, memory.free):
        remedy += ", or lower generation.batch_size or generation.max_new_tokens"
    raise EngineError(
        f"too little memory: this contract needs about {_gib(needed)} ({_gib(memory.weights)} of weights and "
        f"{_gib(cache_bytes)} of cache), and {has}. {remedy}."
    )


def _larger(settings: EngineSettings) -> str:
    if settings.device == "cpu" or settings.engine != "vllm":
        return "Use a smaller model or a device with more memory"
    return "Use a larger card, or several with --tensor-parallel"


def _gib(count: float) -> str:
    return f"{count / GIB:.1f} GiB"
