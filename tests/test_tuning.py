"""Engine settings, the GPU's included, as far as they can be checked without one."""

from pathlib import Path

import pytest

from evaluator.engines import sizing, vllm_engine
from evaluator.engines.model_facts import ModelFacts
from evaluator.engines.protocol import EngineSettings
from evaluator.engines.sizing import GIB, bytes_needed, capacity_for, require_memory
from evaluator.errors import EngineError
from tests.support.paths import require_vllm

QWEN3 = ModelFacts(32768, frozenset(), cache_values_per_token=2 * 28 * 8 * 128, vocabulary_size=151_936)


def on_gpu(gpu_memory=None):
    capacity = capacity_for([[800] * 32], QWEN3, "bfloat16", "cuda:1")
    needed = bytes_needed(596_049_920, capacity, QWEN3, "bfloat16", "cuda:1")
    return EngineSettings("vllm", Path("m"), "bfloat16", 42, "cuda:1", gpu_memory, needed, capacity)


def test_the_cache_holds_the_largest_batch_in_whole_blocks():
    capacity = capacity_for([[10, 10, 10], [129, 300]], QWEN3, "float32", "cpu")
    assert (capacity.kv_cache_blocks, capacity.max_num_seqs, capacity.max_model_len) == (2 + 3 + 1, 3, 384)
    assert capacity.kv_cache_bytes == 6 * 128 * 28 * 2 * 8 * 128 * 4


def test_a_gpu_run_claims_what_it_needs_unless_told(monkeypatch):
    monkeypatch.setattr(vllm_engine, "free_and_total_memory", lambda device: (10 * GIB, 80 * GIB))
    needed, told = vllm_engine.engine_arguments(on_gpu()), vllm_engine.engine_arguments(on_gpu(0.5))
    assert 0.05 < needed["gpu_memory_utilization"] < 0.1
    assert (told["gpu_memory_utilization"], "kv_cache_memory_bytes" in told) == (0.5, False)

    require_vllm()
    from vllm import EngineArgs

    assert EngineArgs(**needed).device_ids == [1]


@pytest.mark.parametrize(
    ("share", "free", "remedy"), [(None, 3, "Free some"), (0.01, 70, "Raise it"), (0.9, 40, "Lower it")]
)
def test_too_little_gpu_memory(monkeypatch, share, free, remedy):
    monkeypatch.setattr(sizing, "free_and_total_memory", lambda device: (free * GIB, 80 * GIB))
    with pytest.raises(EngineError, match=remedy):
        require_memory(on_gpu(share))
