"""Engine settings, the GPU's included, as far as they can be checked without one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from evaluator.contract.document import load_contract
from evaluator.engines import vllm_engine
from evaluator.engines.drafts import draft
from evaluator.engines.environment import Machine
from evaluator.engines.model_facts import ModelFacts
from evaluator.engines.protocol import EngineSettings
from evaluator.engines.tuning import GIB, bytes_needed, require_memory, tune
from evaluator.errors import EngineError
from tests.support.paths import ROOT, require_vllm

QWEN3 = ModelFacts(
    32768,
    frozenset(),
    2 * 28 * 8 * 128,
    vocabulary_size=151_936,
    has_only_full_attention=True,
    heads=16,
    cache_heads=8,
)


@pytest.fixture(autouse=True)
def a_card(monkeypatch):
    monkeypatch.setattr(vllm_engine, "free_and_total_memory", lambda device: (40 * GIB, 80 * GIB))


def machine(device, cards=1):
    return Machine(device, cards, 40 * GIB, 80 * GIB, device != "cpu", frozenset(), {})


def tuned(room, device, **overrides):
    keys = {key.replace("__", "."): value for key, value in overrides.items()}
    return tune(load_contract(ROOT / "contracts/baseline.toml", keys), room, QWEN3, machine(device))


def on_gpu(gpu_memory=None):
    chosen = tuned([800] * 1000, "cuda:1")
    needed = bytes_needed(596_049_920, chosen, QWEN3, "bfloat16", machine("cuda:1"))
    return EngineSettings("vllm", Path("m"), "bfloat16", 42, "cuda:1", gpu_memory, needed, chosen)


def test_the_cache_holds_the_largest_batch_in_whole_blocks():
    chosen = tuned([10, 10, 10, 33, 300], "cpu", generation__batch_size=3, model__dtype="float32")
    assert (chosen.kv_cache_blocks, chosen.max_num_seqs, chosen.max_model_len) == (2 + 10 + 1, 3, 320)
    assert chosen.kv_cache_bytes == 13 * 32 * 28 * 2 * 8 * 128 * 4


def test_drafts_are_for_float32_on_a_cpu_only():
    assert tuned([99], "cpu", model__dtype="float32").draft_tokens
    assert not tuned([99], "cpu").draft_tokens
    assert not tuned([99], "cuda:0", model__dtype="float32").draft_tokens


def test_continuous_batching_fills_a_quarter_of_the_card_and_is_batch_invariant():
    chosen = tuned([800] * 1000, "cuda:0", generation__batching="continuous")
    assert (chosen.max_num_seqs, chosen.batch_invariant) == (20 * GIB // (800 * 28 * 2 * 8 * 128 * 2), True)
    assert not on_gpu().tuning.batch_invariant
    contract = load_contract(ROOT / "contracts/baseline.toml")
    assert tune(contract, [800], QWEN3, machine("cuda:0"), adapter_rank=8).batch_invariant
    assert not tuned([800], "cpu", generation__batching="continuous").batch_invariant


def test_a_gpu_run_claims_what_it_needs_unless_told():
    needed, told = vllm_engine.engine_arguments(on_gpu()), vllm_engine.engine_arguments(on_gpu(0.5))
    assert 0.05 < needed["gpu_memory_utilization"] < 0.1
    assert (told["gpu_memory_utilization"], "kv_cache_memory_bytes" in told) == (0.5, False)
    assert not needed["enforce_eager"]

    require_vllm()
    from vllm import EngineArgs

    parsed = EngineArgs(**needed)
    assert (parsed.device_ids, parsed.compilation_config.inductor_compile_config["deterministic"]) == (
        [1],
        True,
    )


@pytest.mark.parametrize(("share", "remedy"), [(0.01, "Raise it"), (0.9, "Lower it")])
def test_a_share_of_the_card_that_cannot_work(share, remedy):
    with pytest.raises(EngineError, match=remedy):
        require_memory(on_gpu(share), machine("cuda:1"))


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([1], []),
        ([1, 2, 3, 1], []),
        ([1, 2, 3, 9, 1, 2], [3]),
        ([1, 2, 3, 4, 5, 6, 0, 3, 4, 7, 1, 2, 3, 4], [5, 6]),
        ([1, 2] * 20, [1, 2, 1, 2]),
    ],
)
def test_a_draft_is_half_as_long_as_its_evidence(tokens, expected):
    assert draft(np.array(tokens, np.int32), 4) == expected


def test_sampling_shares_the_prompt_and_neither_drafts_nor_chunks():
    for device in ("cpu", "cuda:0"):
        chosen = tuned(
            [2048] * 3, device, model__dtype="float32", generation__do_sample=True, generation__samples=8
        )
        assert (chosen.max_num_seqs, chosen.kv_cache_blocks * chosen.block_size) == (
            24,
            24 * 2048 + chosen.block_size,
        )
        assert (chosen.shares_prefixes, chosen.draft_tokens, chosen.chunks_prompts) == (True, 0, False)
        assert chosen.max_num_batched_tokens >= 2048


def test_tensor_parallel_splits_the_cache_and_reaches_vllm():
    contract = load_contract(ROOT / "contracts/baseline.toml")
    one, two = (tune(contract, [800], QWEN3, machine("cuda:2", cards)) for cards in (1, 2))
    assert two.kv_cache_bytes * 2 == one.kv_cache_bytes
    arguments = vllm_engine.engine_arguments(replace(on_gpu(), tensor_parallel=2))
    assert [arguments[key] for key in ("tensor_parallel_size", "device_ids")] == [2, [1, 2]]
