"""One replica: a Ray actor that owns a worker process."""

import os
import platform
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from evaluator.contract.model_pin import require_same_files
from evaluator.contract.schema import Model
from evaluator.engines.local.backend import Decoding, EngineSettings, Finished, TokenRequest
from evaluator.engines.local.model.weights import Weights
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.engines.local.sizing.machine import Machine
from evaluator.engines.local.worker.host import LocalHost, Start
from evaluator.errors import EvaluatorError

_SECONDS_BETWEEN_REPLIES = 0.2


class Reply(NamedTuple):
    value: Any
    error: EvaluatorError | None
    log_output: bytes  # for the driver's log, since the two may share no disk


class Replica:
    def __init__(self, request: DeviceRequest, variables: Mapping[str, str]) -> None:
        os.environ.update(variables)  # The worker inherits them.
        self._host = LocalHost(request, names_its_log=False)  # The driver has the log that a user reads.
        self._log = Path(tempfile.gettempdir()) / f"evaluator-replica-{os.getpid()}.log"

    def call(self, method: str, *arguments: Any) -> Reply:
        value = None
        error = None
        log_output = b""
        try:
            value = getattr(self, method)(*arguments)
        except EvaluatorError as raised:
            error = raised
        with suppress(FileNotFoundError):
            log_output = self._log.read_bytes()
            self._log.unlink()
        return Reply(value, error, log_output)

    def describe(self, engines: Sequence[tuple[str, bool]]) -> tuple[str, Machine]:
        for engine, has_adapter in engines:
            self._host.require_installed(engine, has_adapter=has_adapter)
        return platform.node(), self._host.machine()

    def weights(self, model: Model) -> Weights:
        require_same_files(model, platform.node())
        return self._host.weights(model)

    def use(
        self, start: Start, model: Model, settings: EngineSettings, decoding: Decoding
    ) -> dict[str, object]:
        settings = replace(settings, model_folder=self.weights(model).folder)
        return self._host.use(settings, decoding, self._log, start)

    def begin_stream(self, requests: Sequence[TokenRequest]) -> tuple[list[Finished | int], bool]:
        self._steps = self._host.stream_tokens(requests)
        return self.go_on()

    def go_on(self) -> tuple[list[Finished | int], bool]:
        """Returns the engine's latest outputs and counts, and whether more will come."""
        steps = []
        due = monotonic() + _SECONDS_BETWEEN_REPLIES
        for step in self._steps:
            steps.append(step)
            if monotonic() >= due:
                return steps, True
        return steps, False

    def close(self) -> None:
        self._host.close()
