"""Opening the host that the device flags ask for. This module imports little, so the worker starts early."""

from typing import TYPE_CHECKING

from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.engines.local.worker.host import LocalHost

if TYPE_CHECKING:
    from evaluator.engines.local.host import Host


def open_host(request: DeviceRequest) -> "Host":
    """Opens a host. Call this first, so that the worker imports torch while the caller imports and reads."""
    if not request.uses_ray:
        return LocalHost(request)
    from evaluator.engines.local.ray.pool import ReplicaPool

    return ReplicaPool(request)
