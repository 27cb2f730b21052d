"""One replica: an engine host in a process of Ray's."""

import os
import platform
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from evaluator.contract.schema import Model
from evaluator.engines import host
from evaluator.engines.environment import Machine
from evaluator.engines.hardware import DeviceRequest, keep_freed_memory
from evaluator.engines.protocol import Decoding, Engine, EngineSettings, Finished, Request
from evaluator.engines.weights import Weights, require_same_files
from evaluator.errors import EvaluatorError
from evaluator.version import __version__


class Reply(NamedTuple):
    value: Any
    error: EvaluatorError | None
    chatter: bytes  # for the driver's log, since the two may share no disk


class Replica:
    def __init__(self, request: DeviceRequest, variables: Mapping[str, str]) -> None:
        os.environ.update(variables)  # before torch is imported, which reads them once
        keep_freed_memory()
        self._host = host.EngineHost(request)
        self._log = Path(tempfile.gettempdir()) / f"evaluator-replica-{os.getpid()}.log"

    def call(self, method: str, *arguments: Any) -> Reply:
        value, error, chatter = None, None, b""
        try:
            value = getattr(self, method)(*arguments)
        except EvaluatorError as raised:
            error = type(raised)(str(raised).removesuffix(f" See {self._log}"))
        with suppress(FileNotFoundError):
            chatter = self._log.read_bytes()
            self._log.unlink()
        return Reply(value, error, chatter)

    def describe(self, engines: Sequence[tuple[str, bool]]) -> tuple[str, str, Machine]:
        for engine, has_adapter in engines:
            self._host.require_installed(engine, has_adapter=has_adapter)
        return platform.node(), __version__, self._host.machine()

    def weights(self, model: Model) -> Weights:
        require_same_files(model, platform.node())
        return self._host.weights(model)

    def use(
        self,
        start: Callable[[EngineSettings], Engine],
        model: Model,
        settings: EngineSettings,
        decoding: Decoding,
    ) -> dict[str, object]:
        host.ENGINES[settings.engine] = start
        return self._host.use(replace(settings, model_folder=self.weights(model).folder), decoding, self._log)

    def generate(self, requests: Sequence[Request]) -> Finished:
        return [each for finished in self._host.generate(requests) for each in finished]

    def close(self) -> None:
        self._host.close()
