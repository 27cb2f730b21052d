"""Backend settings, from the contract and the hardware alone. docs/hardware.md lists them."""

from collections.abc import Sequence

from evaluator.contract.schema import Contract
from evaluator.engines.local.backend import Tuning
from evaluator.engines.local.model.adapters import ADAPTER_RANKS
from evaluator.engines.local.model.facts import ModelFacts
from evaluator.engines.local.model.weights import Weights
from evaluator.engines.local.sizing.cache_size import (
    BLOCK_SIZE,
    TOKENS_A_STEP,
    Sizer,
    round_up,
    window_problems,
)
from evaluator.engines.local.sizing.hardware import AMPERE
from evaluator.engines.local.sizing.machine import Machine
from evaluator.engines.local.sizing.memory import weight_bytes
from evaluator.errors import InputError

_WIDENED_MEMORY_SHARE = 2  # a half
_DRAFT_TOKENS = 8
# Compiling takes about a minute for each new model or size, and saves a fraction of a millisecond a step.
_STEPS_THAT_REPAY_COMPILING = 100_000
# A step that reads a prompt runs with no CUDA graph, so a card takes prompts in groups.
_ADMISSION_SHARE = 1 / 8


def is_batch_invariant(contract: Contract, facts: ModelFacts, machine: Machine) -> bool:
    lack = _lack_of_batch_invariance(facts, machine)
    if contract.generation.batch_invariant and lack:
        raise InputError(f"generation.batch_invariant: vLLM has no such mode {lack}. Remove the key.")
    # On a GPU, vLLM adds up an adapter's terms in no fixed order, except in this mode.
    has_adapter = contract.model.adapter is not None and contract.generation.engine == "vllm"
    return (contract.generation.batch_invariant or has_adapter) and not lack


def _lack_of_batch_invariance(facts: ModelFacts, machine: Machine) -> str:
    if (machine.compute_capability or (0, 0)) < AMPERE:
        return "but on a GPU of compute capability 8.0 or more"
    if facts.has_recurrent_layers:
        return "for recurrent layers"
    return "for MXFP4 weights" if facts.is_mxfp4 else ""


def tune(
    contract: Contract,
    room: Sequence[int],
    facts: ModelFacts,
    machine: Machine,
    weights: Weights,
    share: float | None = None,
    padding: int = 0,
) -> Tuning:
    """Chooses the engine's settings.

    `room` holds the most tokens that each problem's sequences can reach, and `share` is `--gpu-memory`.
    """
    generation = contract.generation
    dtype = str(contract.model.dtype)
    kind = machine.kind
    adapter_rank = weights.adapter_rank
    window = window_problems(generation, kind) if generation.batching == "continuous" else 0
    # A model that would no longer fit still runs, slowly.
    is_widened = (
        (kind, generation.engine) == ("cpu", "vllm")
        and dtype in machine.lacking_dtypes
        and weight_bytes(weights, dtype, is_widened=True) <= machine.total_bytes // _WIDENED_MEMORY_SHARE
    )
    # In 16 bits, checking drafts would round differently often enough to change outputs.
    may_draft = (kind, dtype, machine.tensor_parallel) == ("cpu", "float32", 1) and not (
        generation.do_sample or contract.needs_logprobs or adapter_rank or generation.penalties
    )
    draft_tokens = _DRAFT_TOKENS if may_draft and facts.has_only_full_attention else 0

    loaded = weight_bytes(weights, dtype, is_widened=is_widened) // machine.tensor_parallel
    sizer = Sizer(generation, room, facts, dtype, machine, share, loaded, draft_tokens)
    size = sizer.continuous() if window else sizer.fixed(padding)
    calls = len(room) * contract.calls_per_problem
    most_steps = round_up(calls, size.sequences) // size.sequences * generation.max_new_tokens
    batch_invariant = is_batch_invariant(contract, facts, machine)
    # vLLM draws a token after each piece of a prompt, and on a CPU cannot take the draw back.
    chunks_prompts = kind == "cuda" or not generation.do_sample
    whole_prompt = 0 if chunks_prompts else sizer.max_model_len
    return Tuning(
        max_model_len=sizer.max_model_len,
        max_num_seqs=size.sequences,
        max_num_batched_tokens=max(TOKENS_A_STEP[kind], size.sequences, whole_prompt),
        block_size=BLOCK_SIZE[kind],
        kv_cache_blocks=size.blocks + 1,  # vLLM keeps one block for itself.
        kv_cache_bytes=sizer.cache_bytes(size),
        shares_prefixes=facts.has_only_full_attention
        and (kind == "cpu" or generation.samples > 1 or contract.prompt.shots > 0),
        draft_tokens=draft_tokens,
        batch_invariant=batch_invariant,
        chunks_prompts=chunks_prompts,
        max_adapter_rank=adapter_rank and min(rank for rank in ADAPTER_RANKS if rank >= adapter_rank),
        compiles=kind == "cuda" and most_steps >= _STEPS_THAT_REPAY_COMPILING,
        schedules_ahead=kind == "cuda",
        admission_share=_ADMISSION_SHARE if kind == "cuda" and window else 0.0,
        widens_linear_layers=is_widened,
        kv_cache_limit=size.limit,
        window_problems=window,
    )
