"""Where a local run's backends are: in a worker process on this machine, or in replicas on Ray."""

from pathlib import Path
from typing import Protocol

from evaluator.contract.schema import Model
from evaluator.engines.interface import Scheduler
from evaluator.engines.local.backend import Decoding, EngineSettings, GenerateTokens
from evaluator.engines.local.model.facts import ModelFacts
from evaluator.engines.local.model.weights import Weights
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.engines.local.sizing.machine import Machine


class Host(Scheduler[GenerateTokens], Protocol):
    request: DeviceRequest

    def require_installed(self, engine: str, *, has_adapter: bool) -> None: ...

    def machine(self) -> Machine: ...

    def facts(self, folder: Path) -> ModelFacts: ...

    def prepare(self, engine: str, *, batch_invariant: bool) -> None:
        """Begins to import an engine, and returns at once."""

    def weights(self, model: Model) -> Weights: ...

    def use(self, settings: EngineSettings, decoding: Decoding, log: Path) -> dict[str, object]:
        """Starts or reuses engines that write to `log`, and returns their effective settings."""

    def release(self) -> None:
        """Ends the engines and frees their memory. The next run starts anew, and inspects the machine again."""

    def close(self) -> None: ...
