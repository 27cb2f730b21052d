"""Giving each contract the engine that it names."""

import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, redirect_stdout
from typing import Any

from evaluator.contract.schema import Contract, ScoringContract
from evaluator.engines.endpoint.client import Client, ServerRequest
from evaluator.engines.endpoint.sampler import ServedSampler, server_environment
from evaluator.engines.interface import Sampler, Workload
from evaluator.engines.local.host import Host
from evaluator.engines.local.preparing import prepare_samplers
from evaluator.engines.local.reward_model import LocalRewardModel
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.errors import InputError, listed

log = logging.getLogger(__name__)


class Engines:
    """vLLM, transformers or a server, as each contract says."""

    def __init__(self, host: Host, server: ServerRequest) -> None:
        self.host = host
        self._server = server
        self._tokenizers: list[object] = []  # While they are held, the next workloads share them.

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Surrounds a run. Only bad input leaves the engine as it is: any other failure may have harmed it."""
        try:
            # Ray prints on standard output when a worker dies.
            with redirect_stdout(sys.stderr) if self.host.request.uses_ray else nullcontext():
                yield
        except InputError:
            raise
        except BaseException:
            self.host.release()
            raise

    def close(self) -> None:
        self.host.close()

    def environment(self, contract: Contract) -> dict[str, Any]:
        if not contract.is_served:
            engine = contract.generation.engine
            has_adapter = contract.model.adapter is not None
            self.host.require_installed(engine, has_adapter=has_adapter)
            return self.host.machine().environment_for(engine, has_adapter=has_adapter)
        with closing(Client(self._server)) as client:
            return server_environment(client.url, _described(client.models(), contract.model.id))

    def prepare(self, workloads: Sequence[Workload]) -> list[Sampler]:
        local = [workload for workload in workloads if not workload.contract.is_served]
        if not local:
            self.host.release()
            has_rewards = any(workload.contract.strategy.reward_model for workload in workloads)
            if self.host.request != DeviceRequest() and not has_rewards:
                log.warning("The device flags have no effect on a served model.")
        elif len(local) == len(workloads) and self._server.base_url:
            raise InputError("--base-url is for a served model. Pass --set generation.engine=openai too.")
        served = iter([self._served(workload) for workload in workloads if workload.contract.is_served])
        samplers = prepare_samplers(local, self.host) if local else []
        self._tokenizers = [sampler.prompts.tokenizer for sampler in samplers]
        started = iter(samplers)
        return [next(served) if workload.contract.is_served else next(started) for workload in workloads]

    def reward_model(self, contract: ScoringContract) -> LocalRewardModel:
        return LocalRewardModel.prepare(contract, self.host)

    def _served(self, workload: Workload) -> ServedSampler:
        with closing(Client(self._server)) as client:
            name = workload.contract.model.id
            models = client.models()
        # A listed name may lack the owner, and add a tag, a date or a file's ending: Qwen3-0.6B-Q8_0.gguf.
        alias = re.compile(rf"\b{re.escape(name.rpartition('/')[2])}(?![^\W_])", re.IGNORECASE)
        others = [] if name in models or any(map(alias.search, models)) else list(models)
        if others:
            log.warning("%s does not list the model %s, only %s.", client.url, name, listed(others))
        return ServedSampler(workload, client, _described(models, name), self._server.concurrency, others)


def _described(models: dict[str, dict[str, Any]], name: str) -> dict[str, Any]:
    """Returns the server's description of a model."""
    # A server with one model, such as llama.cpp, may answer to any name.
    return models.get(name) or (next(iter(models.values())) if len(models) == 1 else {})
