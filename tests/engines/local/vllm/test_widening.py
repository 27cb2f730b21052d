"""The error of 16-bit linear layers that go through float32 kernels, on vLLM's real CPU kernels."""

import pytest

from tests.support.paths import require_vllm

pytestmark = pytest.mark.model


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(("dtype", "step"), [("bfloat16", 2**-7), ("float16", 2**-10)])
def test_a_widened_layer_is_as_exact_as_an_emulated_one(dtype, step, has_bias):
    """`step` is the largest relative gap between two neighbouring values of the dtype."""
    require_vllm()
    import torch
    from vllm.platforms import current_platform

    if not current_platform.is_cpu():
        pytest.skip("needs vLLM's CPU build")
    from vllm.model_executor.layers.utils import dispatch_cpu_unquantized_gemm

    from evaluator.engines.local.vllm.widening import choose_wide_kernel

    def through(choose):
        layer = torch.nn.Module()
        layer.weight = torch.nn.Parameter(weight.clone(), requires_grad=False)
        choose(layer, True)
        return layer.cpu_linear(rows, layer.weight, bias)

    generator = torch.Generator().manual_seed(0)
    rows, weight, bias = (
        torch.randn(shape, generator=generator).to(getattr(torch, dtype))
        for shape in ((16, 3072), (1024, 3072), 1024)
    )
    bias = bias if has_bias else None
    exact = rows.double() @ weight.double().T + (bias.double() if has_bias else 0)
    wide, emulated = through(choose_wide_kernel), through(dispatch_cpu_unquantized_gemm)

    assert wide.dtype == rows.dtype
    torch.testing.assert_close(wide.double(), exact, rtol=step / 2, atol=1e-3)
    assert (wide - exact).abs().mean() <= 1.01 * (emulated - exact).abs().mean()
    assert (wide == emulated).float().mean() > 0.99
