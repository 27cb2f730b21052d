"""Giving each contract the engine that it names."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from typing import Any

from evaluator.contract.schema import Contract
from evaluator.engines.endpoint.client import Client, ServerRequest
from evaluator.engines.endpoint.sampler import ServedSampler, server_environment
from evaluator.engines.interface import Sampler, Workload
from evaluator.engines.local.engine import LocalEngine
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.engines.local.worker.host import Host
from evaluator.errors import InputError, listed

log = logging.getLogger(__name__)


class Engines:
    def __init__(self, host: Host, server: ServerRequest) -> None:
        self.host, self._local, self._server = host, LocalEngine(host), server

    def in_use(self) -> AbstractContextManager[None]:
        return self._local.in_use()

    def close(self) -> None:
        self.host.close()

    def environment(self, contract: Contract) -> dict[str, Any]:
        if not contract.is_served:
            return self._local.environment(contract)
        with closing(Client(self._server)) as client:
            return server_environment(client.models().get(contract.model.id, {}))

    def prepare(self, workloads: Sequence[Workload]) -> list[Sampler]:
        local = [workload for workload in workloads if not workload.contract.is_served]
        if not local:
            self.host.release()
            if self.host.request != DeviceRequest():
                log.warning("The device flags have no effect on a served model.")
        elif len(local) == len(workloads) and self._server.base_url:
            raise InputError("--base-url is for a served model. Pass --set generation.engine=openai too.")
        served = iter([self._served(workload) for workload in workloads if workload.contract.is_served])
        started = iter(self._local.prepare(local) if local else ())
        return [next(served) if workload.contract.is_served else next(started) for workload in workloads]

    def _served(self, workload: Workload) -> ServedSampler:
        with closing(Client(self._server)) as client:
            name, models = workload.contract.model.id, client.models()
        if models and name not in models:
            log.warning("%s does not list the model %s, only %s.", client.url, name, listed(list(models)))
        return ServedSampler(workload, client, models.get(name, {}), self._server.concurrency)
