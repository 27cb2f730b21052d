"""Backend settings, from the contract and the hardware alone. docs/speed.md has the measurements."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from evaluator.contract.schema import Contract
from evaluator.engines.local.backend import Tuning
from evaluator.engines.local.environment import Machine
from evaluator.engines.local.hardware import AMPERE
from evaluator.engines.local.memory import VALUE_BYTES, weight_bytes
from evaluator.engines.local.model_facts import ModelFacts
from evaluator.engines.local.weights import ADAPTER_RANKS, Weights

_BLOCK_SIZE = {"cpu": 32, "cuda": 16}  # the smallest that each has a fast kernel for
_TOKENS_A_STEP = {"cpu": 1024, "cuda": 8192}
_MOST_CONTINUOUS = 256
_CONTINUOUS_MEMORY_SHARE = 4  # a quarter
_WIDENED_MEMORY_SHARE = 2  # a half
_DRAFT_TOKENS = 8
_LARGEST_DRAFTED_BATCH = 32  # A larger batch keeps a CPU busy without drafts.
# Compiling takes about a minute for each new model or size, and saves a fraction of a millisecond a step.
_STEPS_THAT_REPAY_COMPILING = 100_000


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def is_batch_invariant(contract: Contract, facts: ModelFacts, machine: Machine) -> bool:
    # On a GPU, vLLM adds up an adapter's terms in no fixed order, except in this mode.
    is_needed = contract.generation.batching == "continuous" or contract.model.adapter is not None
    return is_needed and (machine.compute_capability or (0, 0)) >= AMPERE and not facts.has_recurrent_layers


def tune(
    contract: Contract, room: Sequence[int], facts: ModelFacts, machine: Machine, weights: Weights
) -> Tuning:
    """`room` holds the most tokens that each problem's sequences can reach, in the run's order."""
    generation, dtype, kind = contract.generation, contract.model.dtype, machine.kind
    size, samples = generation.batch_size, generation.samples
    adapter_rank = weights.adapter_rank
    is_continuous = generation.batching == "continuous"
    block_size = _BLOCK_SIZE[kind]
    layer_bytes = [
        (-(-heads // machine.tensor_parallel) * values * VALUE_BYTES[dtype], window)
        for heads, values, window in facts.attention_layers
    ]
    blocks = [samples * round_up(length, block_size) // block_size for length in room]

    # The cache holds everything that can be in flight at once, so nothing is ever preempted.
    sequences = samples * min(size, len(room))
    if is_continuous:
        # The size of a recurrent layer's state is known only once vLLM has built it.
        most = sequences if facts.has_recurrent_layers else max(sequences, _MOST_CONTINUOUS)
        largest = [count // samples for count in sorted(blocks, reverse=True)[:most] for _ in range(samples)]
        worst = list(accumulate(largest[:most]))
        block_bytes = max(1, block_size * sum(per_token for per_token, _ in layer_bytes))
        affordable = machine.total_bytes // _CONTINUOUS_MEMORY_SHARE // block_bytes
        sequences = max(sequences, bisect_right(worst, affordable))
        needed = worst[sequences - 1]
    else:
        needed = max(sum(blocks[start : start + size]) for start in range(0, len(blocks), size))
    needed += 1  # vLLM keeps one block for itself.
    tokens = needed * block_size
    cache_bytes = sum(
        per_token * (min(tokens, sequences * (window + _TOKENS_A_STEP[kind])) if window else tokens)
        for per_token, window in layer_bytes
    )
    calls = len(room) * contract.calls_per_problem
    most_steps = round_up(calls, sequences) // sequences * generation.max_new_tokens

    longest = round_up(max(room), block_size)
    max_model_len = min(longest, facts.context_length or longest)
    batch_invariant = is_batch_invariant(contract, facts, machine)
    # vLLM draws a token after each piece of a prompt, and on a CPU cannot take the draw back.
    chunks_prompts = not generation.do_sample
    # In 16 bits, checking drafts would round differently often enough to change outputs.
    may_draft = (kind, dtype, machine.tensor_parallel) == ("cpu", "float32", 1) and not (
        generation.do_sample or contract.needs_logprobs or adapter_rank
    )
    drafts_pay = facts.has_only_full_attention and sequences <= _LARGEST_DRAFTED_BATCH
    return Tuning(
        max_model_len=max_model_len,
        max_num_seqs=sequences,
        max_num_batched_tokens=max(_TOKENS_A_STEP[kind], sequences, 0 if chunks_prompts else max_model_len),
        block_size=block_size,
        kv_cache_blocks=needed,
        kv_cache_bytes=cache_bytes,
        shares_prefixes=facts.has_only_full_attention
        and (kind == "cpu" or samples > 1 or contract.prompt.shots > 0)
        and not batch_invariant,
        draft_tokens=_DRAFT_TOKENS if may_draft and drafts_pay else 0,
        batch_invariant=batch_invariant,
        chunks_prompts=chunks_prompts,
        max_adapter_rank=adapter_rank and min(rank for rank in ADAPTER_RANKS if rank >= adapter_rank),
        reads_tokenizer_file=True,
        sizes_cache_by_layer=True,
        compiles=kind == "cuda" and most_steps >= _STEPS_THAT_REPAY_COMPILING,
        schedules_ahead=kind == "cuda",
        # A model that would no longer fit still runs, slowly.
        widens_linear_layers=(kind, generation.engine) == ("cpu", "vllm")
        and dtype in machine.lacking_dtypes
        and weight_bytes(weights, dtype, is_widened=True) <= machine.total_bytes // _WIDENED_MEMORY_SHARE,
    )
