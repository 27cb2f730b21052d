"""Puts the card under torch and vLLM as they are imported, so that the product still decides when that is."""

import sys
from importlib.machinery import PathFinder
from types import ModuleType, SimpleNamespace

from tests.simulation.cards import card, free_and_total

_CARDS_IN_THE_MACHINE = 2
_SHARED_MEMORY = 227 * 1024
_COMPILED = (
    "vllm._C_stable_libtorch",
    "vllm.vllm_flash_attn._vllm_fa2_C",
    "vllm.vllm_flash_attn._vllm_fa3_C",
)


def answers(target, **values):
    for name, value in values.items():
        setattr(target, name, lambda *_, value=value, **__: value)


def _torch(torch):
    name, (major, minor), _, processors = card()
    properties = SimpleNamespace(
        name=name,
        major=major,
        minor=minor,
        total_memory=free_and_total()[1],
        multi_processor_count=processors,
        shared_memory_per_block_optin=_SHARED_MEMORY,
    )
    torch.version.cuda = "13.0"
    torch.cuda.mem_get_info = free_and_total
    torch.Tensor.pin_memory = lambda tensor: tensor
    for module in (torch.cuda, torch.accelerator):
        answers(module, device_count=_CARDS_IN_THE_MACHINE, empty_cache=None)
    answers(torch.cuda, get_device_name=name, get_device_capability=(major, minor), current_device=0)
    answers(torch.cuda, get_device_properties=properties)
    answers(torch.accelerator, current_device_index=0, empty_host_cache=None)


def _nvml(nvml):
    answers(nvml, nvmlInit=None, nvmlShutdown=None, nvmlDeviceGetCount=_CARDS_IN_THE_MACHINE)
    answers(nvml, nvmlDeviceGetHandleByIndex=0, nvmlDeviceGetName=card().name)
    answers(nvml, nvmlDeviceGetCudaComputeCapability=card().capability)
    answers(nvml, nvmlDeviceGetMemoryInfo=SimpleNamespace(total=free_and_total()[1]))


def _platforms(platforms):
    """Makes the installed vLLM pass for the GPU build, whose compiled half is not here."""
    import torch
    import triton
    from triton.backends import backends

    answers(platforms, vllm_version_matches_substr=False)
    sys.modules.update({name: ModuleType(name) for name in _COMPILED})
    passes = sys.modules["vllm.compilation.passes.pass_manager"] = ModuleType("pass_manager")
    passes.PostGradPassManager = None  # The compiler's passes name compiled kernels as they are imported.
    capability = 10 * card().capability[0] + card().capability[1]
    answers(
        torch.ops._C,
        cutlass_scaled_mm_supports_fp8=capability >= 89,
        cutlass_scaled_mm_supports_block_fp8=capability >= 90,
        cutlass_group_gemm_supported=capability >= 90,
        cutlass_scaled_mm_supports_fp4=False,
        **dict.fromkeys(("silu_and_mul", "mul_and_silu", "gelu_and_mul", "gelu_tanh_and_mul")),
    )
    backends["nvidia"].driver.is_active = staticmethod(lambda: True)
    driver = SimpleNamespace(utils=SimpleNamespace())
    target = SimpleNamespace(backend="cuda", arch=capability, warp_size=32)
    answers(driver, get_current_target=target, get_benchmarker=None, get_current_device=0)
    limits = {"max_shared_mem": _SHARED_MEMORY, "multiprocessor_count": card().processors}
    answers(driver.utils, get_device_properties=limits)
    triton.runtime.driver.set_active(driver)


def _cuda_platform(cuda):
    configure = cuda.CudaPlatformBase.check_and_update_config.__func__

    def with_simulated_worker(cls, config):
        configure(cls, config)
        config.parallel_config.worker_cls = "tests.simulation.worker.SimulatedWorker"

    answers(cuda.CudaPlatformBase, set_device=None)
    cuda.CudaPlatformBase.check_and_update_config = classmethod(with_simulated_worker)


_PATCHES = {
    "torch": _torch,
    "vllm.third_party.pynvml": _nvml,
    "vllm.platforms": _platforms,
    "vllm.platforms.cuda": _cuda_platform,
}


class _PatchAfterImport:
    def find_spec(self, name, path, target=None):
        if name not in _PATCHES or (spec := PathFinder.find_spec(name, path, target)) is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            _PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch
        return spec


def install():
    sys.meta_path.insert(0, _PatchAfterImport())
