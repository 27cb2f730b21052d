"""Engine settings, from the contract and the hardware alone. docs/speed.md has the measurements."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from evaluator.contract.schema import Contract
from evaluator.engines.hardware import free_and_total_memory, has_batch_invariant_kernels
from evaluator.engines.model_facts import ModelFacts
from evaluator.engines.protocol import EngineSettings, Tuning
from evaluator.errors import EngineError

GIB = 1 << 30
_VALUE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
_BLOCK_SIZE = {"cpu": 32, "cuda": 16}  # the smallest that each has a fast kernel for
_TOKENS_A_STEP = {"cpu": 1024, "cuda": 8192}
_WORKING_BYTES = {"cpu": GIB // 2, "cuda": 2 * GIB}  # activations, and CUDA graphs
_MOST_CONTINUOUS = 256
_CONTINUOUS_MEMORY_SHARE = 4  # a quarter
_DRAFT_TOKENS = 8
_LARGEST_DRAFTED_BATCH = 32  # A larger batch keeps a CPU busy without drafts.


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def tune(contract: Contract, room: Sequence[int], facts: ModelFacts, device: str) -> Tuning:
    """`room` holds the most tokens that each problem's sequence can reach, in the run's order."""
    kind, dtype, size = device.partition(":")[0], contract.model.dtype, contract.generation.batch_size
    is_continuous = contract.generation.batching == "continuous"
    block_size = _BLOCK_SIZE[kind]
    block_bytes = block_size * facts.cache_values_per_token * _VALUE_BYTES[dtype]
    blocks = [round_up(length, block_size) // block_size for length in room]

    # The cache holds everything that can be in flight at once, so nothing is ever preempted.
    sequences = min(size, len(room))
    if is_continuous:
        worst = list(accumulate(sorted(blocks, reverse=True)[: max(size, _MOST_CONTINUOUS)]))
        affordable = free_and_total_memory(device)[1] // _CONTINUOUS_MEMORY_SHARE // block_bytes
        sequences = max(sequences, bisect_right(worst, affordable))
        needed = worst[sequences - 1]
    else:
        needed = max(sum(blocks[start : start + size]) for start in range(0, len(blocks), size))
    needed += 1  # vLLM keeps one block for itself.

    is_tunable = kind == "cpu" and facts.has_only_full_attention
    longest = max(blocks) * block_size
    return Tuning(
        max_model_len=min(longest, facts.context_length or longest),
        max_num_seqs=sequences,
        max_num_batched_tokens=max(_TOKENS_A_STEP[kind], sequences),
        block_size=block_size,
        kv_cache_blocks=needed,
        kv_cache_bytes=needed * block_bytes,
        shares_prefixes=is_tunable,
        # In 16 bits, checking drafts would round differently often enough to change outputs.
        draft_tokens=_DRAFT_TOKENS
        * (is_tunable and dtype == "float32" and sequences <= _LARGEST_DRAFTED_BATCH),
        batch_invariant=is_continuous and has_batch_invariant_kernels(device),
    )


def bytes_needed(parameters: int, tuning: Tuning, facts: ModelFacts, dtype: str, device: str) -> int:
    logits = (
        4 * 4 * tuning.max_num_seqs * (1 + tuning.draft_tokens) * facts.vocabulary_size
    )  # a few float32 copies
    working = _WORKING_BYTES[device.partition(":")[0]]
    return parameters * _VALUE_BYTES[dtype] + tuning.kv_cache_bytes + logits + working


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
