"""Engine settings, the GPU's included, as far as they can be checked without one."""

from pathlib import Path

import numpy as np
import pytest

from evaluator.contract.document import load_contract
from evaluator.engines import tuning, vllm_engine
from evaluator.engines.drafts import draft
from evaluator.engines.model_facts import ModelFacts
from evaluator.engines.protocol import EngineSettings
from evaluator.engines.tuning import GIB, bytes_needed, require_memory, tune
from evaluator.errors import EngineError
from tests.support.paths import ROOT, require_vllm

QWEN3 = ModelFacts(
    32768, frozenset(), 2 * 28 * 8 * 128, vocabulary_size=151_936, has_only_full_attention=True
)


@pytest.fixture(autouse=True)
def a_card(monkeypatch):
    for module in (tuning, vllm_engine):
        monkeypatch.setattr(module, "free_and_total_memory", lambda device: (40 * GIB, 80 * GIB))
    monkeypatch.setattr(tuning, "has_batch_invariant_kernels", lambda device: device != "cpu")


def tuned(room, device, **overrides):
    keys = {key.replace("__", "."): value for key, value in overrides.items()}
    return tune(load_contract(ROOT / "contracts/baseline.toml", keys), room, QWEN3, device)


def on_gpu(gpu_memory=None):
    chosen = tuned([800] * 1000, "cuda:1")
    needed = bytes_needed(596_049_920, chosen, QWEN3, "bfloat16", "cuda:1")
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
    assert not tuned([800], "cpu", generation__batching="continuous").batch_invariant


def test_a_gpu_run_claims_what_it_needs_unless_told():
    needed, told = vllm_engine.engine_arguments(on_gpu()), vllm_engine.engine_arguments(on_gpu(0.5))
    assert 0.05 < needed["gpu_memory_utilization"] < 0.1
    assert (told["gpu_memory_utilization"], "kv_cache_memory_bytes" in told) == (0.5, False)
    assert not needed["enforce_eager"]

    require_vllm()
    from vllm import EngineArgs

    assert EngineArgs(**needed).device_ids == [1]


@pytest.mark.parametrize(("share", "remedy"), [(0.01, "Raise it"), (0.9, "Lower it")])
def test_a_share_of_the_card_that_cannot_work(share, remedy):
    with pytest.raises(EngineError, match=remedy):
        require_memory(on_gpu(share))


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
