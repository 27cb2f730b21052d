"""The size of vLLM's cache, from its own account of a model's layers."""

from copy import deepcopy
from typing import Any

from evaluator.engines.local.backend import Tuning


def cache_bytes(config: Any, layer_specs: dict[str, Any], tuning: Tuning) -> int:
    """Returns the bytes that hold the planned tokens of the planned sequences, within the tuning's limit.

    vLLM puts like layers in groups, and each sequence takes blocks for each group from one pool.
    """
    from vllm.v1.core.kv_cache_utils import _pool_bytes_per_block, get_kv_cache_groups

    groups = get_kv_cache_groups(config, deepcopy(layer_specs))
    block_bytes: int = _pool_bytes_per_block(config, groups)
    blocks = sum(_blocks(config, group.kv_cache_spec, tuning) for group in groups)
    if tuning.kv_cache_limit:
        one_sequence = sum(_longest(config, group.kv_cache_spec) for group in groups)
        blocks = max(one_sequence, min(blocks, tuning.kv_cache_limit // block_bytes - 1))
    return int((blocks + 1) * block_bytes)  # vLLM keeps one block for itself.


def _longest(config: Any, spec: Any) -> int:
    """Returns the blocks that one sequence can take of a group."""
    return int(-(-spec.max_memory_usage_bytes(config) // spec.page_size_bytes))


def _blocks(config: Any, spec: Any, tuning: Tuning) -> int:
    from vllm.v1.kv_cache_interface import ChunkedLocalAttentionSpec, FullAttentionSpec, SlidingWindowSpec

    longest = _longest(config, spec)
    layers = spec.kv_cache_specs.values() if hasattr(spec, "kv_cache_specs") else [spec]
    by_length = (FullAttentionSpec, SlidingWindowSpec, ChunkedLocalAttentionSpec)
    if not all(isinstance(layer, by_length) for layer in layers):  # Such a state has one size.
        return longest * tuning.max_num_seqs
    tokens = (tuning.kv_cache_blocks - 1) * tuning.block_size
    # In blocks of another size than was planned, each sequence may leave one more part-filled.
    part_filled = tuning.max_num_seqs if tuning.block_size % spec.block_size else 0
    by_tokens: int = tokens // spec.block_size + part_filled
    return max(longest, min(longest * tuning.max_num_seqs, by_tokens))
