"""Sizing an engine from the contract, so that a whole batch fits and no more is claimed."""

from collections.abc import Sequence

from evaluator.engines.hardware import free_and_total_memory
from evaluator.engines.model_facts import ModelFacts
from evaluator.engines.protocol import Capacity, EngineSettings
from evaluator.errors import EngineError

GIB = 1 << 30
_VALUE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
_TOKENS_A_STEP = 4096
# Activations, and on a GPU the captured CUDA graphs.
_WORKING_BYTES = {"cpu": GIB // 2, "cuda": 2 * GIB}


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def capacity_for(batches: Sequence[Sequence[int]], facts: ModelFacts, dtype: str, device: str) -> Capacity:
    """`batches` holds the most tokens that each sequence can reach, prompt included."""
    block_size = 128 if device == "cpu" else 16  # vLLM's own choice for each
    longest = round_up(max(map(max, batches)), block_size)
    sequences = max(map(len, batches))
    # vLLM keeps one block for itself.
    blocks = 1 + max(sum(round_up(length, block_size) // block_size for length in batch) for batch in batches)
    return Capacity(
        max_model_len=min(longest, facts.context_length or longest),
        max_num_seqs=sequences,
        max_num_batched_tokens=max(_TOKENS_A_STEP, sequences),
        block_size=block_size,
        kv_cache_blocks=blocks,
        kv_cache_bytes=blocks * block_size * facts.cache_values_per_token * _VALUE_BYTES[dtype],
    )


def bytes_needed(parameters: int, capacity: Capacity, facts: ModelFacts, dtype: str, device: str) -> int:
    logits = 4 * 4 * capacity.max_num_seqs * facts.vocabulary_size  # a few float32 copies
    working = _WORKING_BYTES[device.partition(":")[0]]
    return parameters * _VALUE_BYTES[dtype] + capacity.kv_cache_bytes + logits + working


def require_memory(settings: EngineSettings) -> None:
    free, total = free_and_total_memory(settings.device)
    need = f"too little memory: this contract needs about {settings.needed_bytes / GIB:.1f} GiB"
    shrink = "lower generation.batch_size or generation.max_new_tokens"
    if settings.needed_bytes > free:
        raise EngineError(
            f"{need}, and {settings.device} has {free / GIB:.1f} GiB free. Free some, or {shrink}."
        )
    if settings.gpu_memory is not None:
        allowed = f"--gpu-memory {settings.gpu_memory} is {settings.gpu_memory * total / GIB:.1f} GiB"
        if settings.needed_bytes > settings.gpu_memory * total:
            raise EngineError(f"{need}, and {allowed}. Raise it, or {shrink}.")
        if settings.gpu_memory * total > free:
            raise EngineError(f"too little memory: {allowed}, and {free / GIB:.1f} GiB are free. Lower it.")
