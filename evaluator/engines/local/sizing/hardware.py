"""The device that a run gets, and the memory that is free on it."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from evaluator.errors import EngineError, InputError

OLDEST_CARD = (7, 5)  # that CUDA 13 and vLLM support, as a compute capability
AMPERE = (8, 0)  # the first compute capability with bfloat16, and with vLLM's batch-invariant kernels
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class DeviceRequest:
    device: str = "auto"
    gpu_memory: float | None = None
    tensor_parallel: int = 1
    replicas: int | None = None
    ray_address: str | None = None

    @property
    def uses_ray(self) -> bool:
        return self.replicas is not None or self.ray_address is not None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,3})?", self.device):
            raise InputError(f"--device is {self.device!r}. Give auto, cpu, cuda or cuda:N.")
        if self.gpu_memory is not None and not 0 < self.gpu_memory <= 1:
            raise InputError(f"--gpu-memory is {self.gpu_memory}. Give a share of the card, such as 0.3.")
        if self.replicas is not None and self.replicas < 1:
            raise InputError(f"--replicas is {self.replicas}. Give 1 or more.")
        if self.uses_ray and ":" in self.device:
            raise InputError(
                "Ray chooses each replica's card. Give --device cuda, and set CUDA_VISIBLE_DEVICES."
            )
        if self.tensor_parallel < 1:
            raise InputError(
                f"--tensor-parallel is {self.tensor_parallel}. Give the number of cards for one model."
            )


def choose_devices(request: DeviceRequest) -> list[str]:
    import torch

    cards = 0 if request.device == "cpu" else torch.cuda.device_count()
    if request.device in ("auto", "cpu") and not cards:
        return ["cpu"]
    index = int(request.device.partition(":")[2] or 0)
    if index + request.tensor_parallel > cards:
        split = f" --tensor-parallel {request.tensor_parallel}" if request.tensor_parallel > 1 else ""
        raise EngineError(
            f"--device {request.device}{split}: torch {torch.__version__} sees {cards} GPUs. "
            "`evaluator doctor` checks the driver and the torch build. Or pass --device cpu."
        )
    return [f"cuda:{index + offset}" for offset in range(request.tensor_parallel)]


def device_name(device: str) -> str:
    import torch

    if device != "cpu":
        return str(torch.cuda.get_device_name(device))
    name = re.search(r"^model name\s*: (.*)", _cpu_info(), re.MULTILINE)
    model = name[1] if name else platform.processor() or platform.machine()
    return f"{model} ({torch.backends.cpu.get_cpu_capability()})"


def cpu_lacking_dtypes() -> frozenset[str]:
    """Returns the dtypes that this CPU has no instructions for, or none where that cannot be told."""
    flags = set(_cpu_info().split())
    native = {"bfloat16": {"avx512_bf16", "amx_bf16", "bf16"}, "float16": {"avx512_fp16", "amx_fp16", "fphp"}}
    return frozenset(dtype for dtype in native if flags and not flags & native[dtype])


def compute_capability(device: str) -> tuple[int, int] | None:
    """Returns None unless the device is an NVIDIA card."""
    import torch

    if device == "cpu" or torch.version.cuda is None:
        return None
    major, minor = torch.cuda.get_device_capability(device)
    return major, minor


def free_and_total_memory(device: str) -> tuple[int, int]:
    if device != "cpu":
        import torch

        free, total = torch.cuda.mem_get_info(device)
        return free, total
    import psutil

    memory = psutil.virtual_memory()
    # A container is killed at its own limit, whatever the host has free.
    for limit_file in (_CGROUP / "memory.max", _CGROUP / "memory/memory.limit_in_bytes"):
        if limit_file.is_file() and (limit := limit_file.read_text().strip()).isdigit():
            return min(memory.available, int(limit) - psutil.Process().memory_info().rss), min(
                memory.total, int(limit)
            )
    return memory.available, memory.total


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cpu_info() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""
