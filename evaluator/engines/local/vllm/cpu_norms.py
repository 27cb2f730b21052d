"""RMSNorm through vLLM's fused CPU kernels, which vLLM itself uses only on a GPU."""

from functools import partial
from typing import Any

import torch
from vllm.model_executor.layers.layernorm import RMSNorm

_VECTOR = 16  # The kernels take whole vectors.


def fuse_norms(model: Any) -> None:
    for layer in model.modules():
        is_plain = type(layer) is RMSNorm and layer.has_weight and layer.variance_size_override is None
        if is_plain and layer.hidden_size % _VECTOR == 0:
            layer.forward = partial(_forward, layer)


def _forward(layer: Any, rows: Any, residual: Any = None) -> Any:
    """Applies a fused norm."""
    # As on a GPU, the form with a residual overwrites both of its inputs.
    if rows.dtype != layer.weight.dtype or (residual is not None and residual.dtype != rows.dtype):
        return layer.forward_native(rows, residual)
    rows = rows.contiguous()
    if residual is None:
        normed = torch.empty_like(rows)
        torch.ops._C.rms_norm(normed, rows, layer.weight, layer.variance_epsilon)
        return normed
    residual = residual.contiguous()
    torch.ops._C.fused_add_rms_norm(rows, residual, layer.weight, layer.variance_epsilon)
    return rows, residual
