"""16-bit linear layers through float32 kernels, for CPUs that have no 16-bit instructions.

The product of two 16-bit values is exact in float32, and each result is rounded back. So this is 16-bit arithmetic
with float32 sums, as the emulated kernels do it, but in another order.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from vllm.model_executor.layers import utils
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

_choose_kernel = utils.dispatch_cpu_unquantized_gemm


@contextmanager
def widening() -> Iterator[None]:
    """Gives float32 kernels to the layers that are loaded inside the block."""
    utils.dispatch_cpu_unquantized_gemm = choose_wide_kernel
    try:
        yield
    finally:
        utils.dispatch_cpu_unquantized_gemm = _choose_kernel


def choose_wide_kernel(layer: Any, remove_weight: bool) -> None:
    """Gives a layer the kernel that vLLM would choose for its weight in float32."""
    if layer.weight.is_meta or layer.weight.ndim != 2:
        _choose_kernel(layer, remove_weight)
        return

    # An embedding comes here too, and is widened only if a model multiplies by it.
    @cache
    def widened() -> Any:
        wide = torch.nn.Module()
        wide.weight = torch.nn.Parameter(layer.weight.float(), requires_grad=False)
        _choose_kernel(wide, True)
        return wide

    def linear(rows: Any, _weight: Any, bias: Any) -> Any:
        wide = widened()
        return wide.cpu_linear(rows.float(), wide.weight, None if bias is None else bias.float()).to(
            rows.dtype
        )

    layer.cpu_linear = linear
    if remove_weight or isinstance(layer, ParallelLMHead):
        widened()
    if remove_weight:
        layer.weight = torch.nn.Parameter(layer.weight.new_empty(0), requires_grad=False)
