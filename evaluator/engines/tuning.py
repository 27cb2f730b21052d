"""Engine settings, from the contract and the hardware alone. docs/speed.md has the measurements."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from evaluator.contract.schema import Contract
from evaluator.engines.environment import Machine
from evaluator.engines.model_facts import ModelFacts
from evaluator.engines.protocol import EngineSettings, Tuning
from evaluator.engines.weights import ADAPTER_RANKS
from evaluator.errors import EngineError

GIB = 1 << 30
_VALUE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
_BLOCK_SIZE = {"cpu": 32, "cuda": 16}  # the smallest that each has a fast kernel for
_TOKENS_A_STEP = {"cpu": 1024, "cuda": 8192}
_WORKING_BYTES = {"cpu": GIB // 2, "cuda": 2 * GIB}  # activations, and CUDA graphs
_COPIES_OF_LOGITS = 8  # in float32; top_p sorts them
_MOST_CONTINUOUS = 256
_CONTINUOUS_MEMORY_SHARE = 4  # a quarter
_DRAFT_TOKENS = 8
_LARGEST_DRAFTED_BATCH = 32  # A larger batch keeps a CPU busy without drafts.


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def is_batch_invariant(contract: Contract, machine: Machine) -> bool:
    # On a GPU, vLLM adds up an adapter's terms in no fixed order, except in this mode.
    is_needed = contract.generation.batching == "continuous" or contract.model.adapter is not None
    return is_needed and machine.has_batch_invariant_kernels


def tune(
    contract: Contract, room: Sequence[int], facts: ModelFacts, machine: Machine, adapter_rank: int = 0
) -> Tuning:
    """`room` holds the most tokens that each problem's sequences can reach, in the run's order."""
    generation, dtype, kind = contract.generation, contract.model.dtype, machine.device.partition(":")[0]
    size, samples = generation.batch_size, generation.samples
    is_continuous = generation.batching == "continuous"
    block_size = _BLOCK_SIZE[kind]
    shards = min(machine.tensor_parallel, facts.cache_heads)
    block_bytes = block_size * facts.cache_values_per_token * _VALUE_BYTES[dtype] // shards
    blocks = [samples * round_up(length, block_size) // block_size for length in room]

    # The cache holds everything that can be in flight at once, so nothing is ever preempted.
    sequences = samples * min(size, len(room))
    if is_continuous:
        most = max(sequences, _MOST_CONTINUOUS)
        largest = [count // samples for count in sorted(blocks, reverse=True)[:most] for _ in range(samples)]
        worst = list(accumulate(largest[:most]))
        affordable = machine.total_bytes // _CONTINUOUS_MEMORY_SHARE // block_bytes
        sequences = max(sequences, bisect_right(worst, affordable))
        needed = worst[sequences - 1]
    else:
        needed = max(sum(blocks[start : start + size]) for start in range(0, len(blocks), size))
    needed += 1  # vLLM keeps one block for itself.

    longest = round_up(max(room), block_size)
    max_model_len = min(longest, facts.context_length or longest)
    batch_invariant = is_batch_invariant(contract, machine)
    # vLLM draws a token after each piece of a prompt, and on a CPU cannot take the draw back.
    chunks_prompts = not generation.do_sample
    # In 16 bits, checking drafts would round differently often enough to change outputs.
    may_draft = (kind, dtype, machine.tensor_parallel) == ("cpu", "float32", 1) and not (
        generation.do_sample or contract.needs_logprobs or adapter_rank
    )
    return Tuning(
        max_model_len=max_model_len,
        max_num_seqs=sequences,
        max_num_batched_tokens=max(_TOKENS_A_STEP[kind], sequences, 0 if chunks_prompts else max_model_len),
        block_size=block_size,
        kv_cache_blocks=needed,
        kv_cache_bytes=needed * block_bytes,
        shares_prefixes=facts.has_only_full_attention
        and (kind == "cpu" or samples > 1 or contract.prompt.shots > 0)
        and not batch_invariant,
        draft_tokens=_DRAFT_TOKENS
        * (may_draft and facts.has_only_full_attention and sequences <= _LARGEST_DRAFTED_BATCH),
        batch_invariant=batch_invariant,
        chunks_prompts=chunks_prompts,
        max_adapter_rank=adapter_rank and min(rank for rank in ADAPTER_RANKS if rank >= adapter_rank),
        reads_tokenizer_file=True,
    )


def bytes_needed(parameters: int, tuning: Tuning, facts: ModelFacts, dtype: str, machine: Machine) -> int:
    weights = parameters * _VALUE_BYTES[dtype] // machine.tensor_parallel
    logits = 4 * _COPIES_OF_LOGITS * tuning.max_num_seqs * (1 + tuning.draft_tokens) * facts.vocabulary_size
    return weights + tuning.kv_cache_bytes + logits + _WORKING_BYTES[machine.device.partition(":")[0]]


def require_memory(settings: EngineSettings, machine: Machine) -> None:
    free, total = machine.free_bytes, machine.total_bytes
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
