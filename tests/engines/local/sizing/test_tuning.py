"""The rules for engine settings and memory. test_simulated_gpu.py puts them to vLLM."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from evaluator.contract.document import load_contract
from evaluator.engines.local.backend import EngineSettings
from evaluator.engines.local.model.facts import AttentionLayer, ModelFacts
from evaluator.engines.local.model.weights import Weights
from evaluator.engines.local.sizing.machine import Machine
from evaluator.engines.local.sizing.memory import GIB, plan_memory, require_memory
from evaluator.engines.local.sizing.tuning import tune
from evaluator.engines.local.vllm import settings as vllm_settings
from evaluator.engines.local.vllm.drafts import accepted, draft
from evaluator.errors import EngineError
from tests.support.paths import ROOT

QWEN3 = ModelFacts(
    32768,
    frozenset(),
    (AttentionLayer(8, 2 * 128, None),) * 28,
    vocabulary_size=151_936,
    has_only_full_attention=True,
    has_recurrent_layers=False,
    heads=16,
)
WEIGHTS = Weights(Path("m"), 596_049_920, 0, 151_936 * 1024, 0)


def machine(device, cards=1):
    return Machine(device, cards, 40 * GIB, 80 * GIB, None if device == "cpu" else (9, 0), frozenset(), {})


def tuned(room, device, facts=QWEN3, free=80, share=None, **overrides):
    keys = {key.replace("__", "."): value for key, value in overrides.items()}
    found = replace(machine(device), free_bytes=int(free * GIB))
    return tune(load_contract(ROOT / "contracts/baseline.toml", keys), room, facts, found, WEIGHTS, share)


def on_gpu(share=None, weights=WEIGHTS):
    chosen = tuned([800] * 1000, "cuda:1")
    memory = plan_memory(weights, chosen, QWEN3, "bfloat16", machine("cuda:1"), share)
    return EngineSettings("vllm", "qwen3", Path("m"), "0", "bfloat16", "cuda:1", memory, chosen)


@pytest.mark.parametrize(("free", "blocks"), [(80, 64), (3.17, 42)])
def test_the_cache_holds_the_largest_batch_and_is_rounded_up_if_there_is_room(free, blocks):
    chosen = tuned([10, 10, 10, 330, 990], "cpu", free=free, generation__batch_size=3, model__dtype="float32")
    assert (chosen.kv_cache_blocks, chosen.max_num_seqs, chosen.max_model_len) == (blocks + 1, 3, 1024)
    assert chosen.kv_cache_bytes == (blocks + 1) * 32 * 28 * 2 * 8 * 128 * 4


LONG = {"generation__do_sample": True, "generation__samples": 64, "generation__max_new_tokens": 32_000}


def test_a_continuous_cache_follows_the_work_the_share_and_free_memory():
    def cache_gib(room, **more):
        return tuned(room, "cuda:0", generation__batching="continuous", **more).kv_cache_bytes / GIB

    assert cache_gib([800] * 4) < 0.5
    assert 54 < cache_gib([32_500] * 30, **LONG) < 58
    assert 65 < cache_gib([32_500] * 30, share=0.9, **LONG) < 68
    assert 3.5 < cache_gib([32_500] * 30, share=0.1, **LONG) < 5
    crowded = [cache_gib([32_500] * 30, free=free, **LONG) for free in (19, 25, 31)]
    assert 12 < crowded[0] == crowded[1] == crowded[2] < 15


@pytest.mark.parametrize(
    ("device", "keys", "problems"),
    [
        ("cuda:0", {}, 1024),
        ("cuda:0", {"generation__batch_size": 2}, 64),
        ("cuda:0", LONG, 4),
        ("cuda:0", LONG | {"generation__samples": 1000}, 1),
        ("cpu", {}, 256),
    ],
)
def test_a_window_does_not_depend_on_memory(device, keys, problems):
    for free in (80, 12):
        chosen = tuned([800] * 5000, device, free=free, generation__batching="continuous", **keys)
        assert chosen.window_problems == problems


@pytest.mark.parametrize(("total_gib", "is_widened", "gib"), [(8, True, 3.1), (4, False, 1.1)])
def test_widened_weights_are_counted_and_left_narrow_where_they_would_not_fit(total_gib, is_widened, gib):
    lacking = replace(machine("cpu"), lacking_dtypes=frozenset(["bfloat16"]), total_bytes=total_gib * GIB)
    chosen = tune(load_contract(ROOT / "contracts/baseline.toml"), [800], QWEN3, lacking, WEIGHTS)
    assert chosen.widens_linear_layers == is_widened
    assert round(plan_memory(WEIGHTS, chosen, QWEN3, "bfloat16", lacking, None).weights / GIB, 1) == gib


@pytest.mark.parametrize(
    ("share", "weights_gib", "cache_gib", "ending"),
    [
        (0.05, 1, 3, "is 4.0 GiB. Raise it."),
        (0.9, 1, 3, "40.0 GiB are free. Lower it."),
        (None, 50, 3, "40.0 GiB free. Free some."),
        (None, 90, 3, "80.0 GiB in all. Use a larger card, or several with --tensor-parallel."),
    ],
)
def test_a_refusal_names_the_limit_that_was_met(share, weights_gib, cache_gib, ending):
    weights = replace(WEIGHTS, float_values=0, quantised_bytes=weights_gib * GIB)
    with pytest.raises(EngineError) as refusal:
        require_memory(on_gpu(share, weights), cache_gib * GIB)
    assert str(refusal.value).endswith(ending)


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([1], []),
        ([1, 2, 3, 1], []),
        ([1, 2, 3, 9, 1, 2], []),
        ([1, 2, 3, 4, 5, 6, 7, 8, 0, 5, 6, 9, 1, 2, 3, 4, 5, 6], [7, 8]),
        ([1, 2] * 20, [1, 2, 1, 2]),
    ],
)
def test_a_draft_is_a_third_as_long_as_its_evidence(tokens, expected):
    assert draft(np.array(tokens, np.int32), 4) == expected


def test_an_idle_engine_guesses_on_any_evidence():
    assert [draft(np.array(tokens, np.int32), 4, 2) for tokens in ([1, 2, 3, 1], [1, 2])] == [[2, 3], []]


def test_nothing_after_a_wrong_guess_is_accepted():
    assert [accepted(guesses, [1, 2, 3]) for guesses in ([1, 2], [1, 9], [9, 2])] == [[1, 2, 3], [1, 2], [1]]


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_the_engine_has_room_for_every_sample_of_a_batch(device):
    chosen = tuned([2048] * 4, device, generation__do_sample=True, generation__samples=8)
    assert (chosen.max_num_seqs, (chosen.kv_cache_blocks - 1) * chosen.block_size) == (32, 32 * 2048)
    assert chosen.max_num_batched_tokens >= 2048


def test_tensor_parallel_splits_the_cache_and_reaches_vllm():
    contract = load_contract(ROOT / "contracts/baseline.toml")
    one, two = (tune(contract, [800], QWEN3, machine("cuda:2", cards), WEIGHTS) for cards in (1, 2))
    assert two.kv_cache_bytes * 2 == one.kv_cache_bytes
    arguments = vllm_settings.engine_arguments(replace(on_gpu(), tensor_parallel=2))
    assert [arguments[key] for key in ("tensor_parallel_size", "device_ids")] == [2, [1, 2]]
