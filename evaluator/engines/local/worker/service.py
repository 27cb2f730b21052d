"""What a worker process does for its owner. All that needs torch happens here."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from time import monotonic

from evaluator.engines.local.backend import Backend, Decoding, EngineSettings, Finished, TokenRequest
from evaluator.engines.local.model.facts import ModelFacts, read_facts
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.engines.local.sizing.machine import Machine, inspect_machine
from evaluator.engines.local.vllm.backend import require_build
from evaluator.util.imports import hidden

_SECONDS_BETWEEN_COUNTS = 0.5
_NEVER_USED = ("scipy", "ray", "cv2")  # vLLM would spend a second on them, for audio, video and clusters.


class EngineService:
    def __init__(self, on_tokens: Callable[[int], None]) -> None:
        self._on_tokens = on_tokens
        self._engine: Backend | None = None
        self._settings: EngineSettings | None = None

    def prepare(self, variables: Mapping[str, str], modules: Sequence[str]) -> None:
        """Sets the variables, and then imports the modules, some of which read them only then."""
        os.environ.update(variables)
        with hidden(*_NEVER_USED):
            for module in modules:
                import_module(module)
        if self._settings is None:
            gc.freeze()  # vLLM collects three times as it starts. An engine's tensors must stay collectable.

    def machine(self, request: DeviceRequest) -> Machine:
        return inspect_machine(request)

    def facts(self, folder: Path) -> ModelFacts:
        return read_facts(folder)

    def require_vllm_build(self, kind: str) -> None:
        require_build(kind)

    def use(
        self, start: Callable[[EngineSettings], Backend], settings: EngineSettings, decoding: Decoding
    ) -> dict[str, object]:
        """Starts an engine, unless the present one has these settings, and returns its effective settings."""
        if self._engine is not None and settings != self._settings:
            self._engine.close()
            self._engine = None
            gc.unfreeze()  # A stopped engine's tensors are held in cycles, which vLLM hides from the collector.
            gc.collect()
        before = self._settings
        self._settings = settings
        self._decoding = decoding
        if self._engine is None:
            with hidden("ray"):
                self._engine = start(settings)
        else:
            print(
                "This run shares the engine of an earlier one, whose log has the start-up.", file=sys.stderr
            )
            if before and before.weights != settings.weights:
                self._engine.reload(settings)
        return self._engine.effective_settings()

    def serve_requests(self, requests: Sequence[TokenRequest]) -> Iterator[Finished]:
        """Yields outputs as they end. Between them, the owner gets counts of new tokens."""
        assert self._engine is not None
        reported = 0
        due = monotonic() + _SECONDS_BETWEEN_COUNTS

        def count(tokens: int) -> None:
            nonlocal reported, due
            if monotonic() >= due:
                self._on_tokens(tokens - reported)
                reported = tokens
                due = monotonic() + _SECONDS_BETWEEN_COUNTS

        yield from self._engine.generate(requests, self._decoding, count)

    def exit(self) -> None:
        """Ends the process without the seconds that freeing an engine's objects one by one would take."""
        try:
            if self._engine is not None and self._settings and self._settings.tensor_parallel > 1:
                self._engine.close()  # It has processes and shared memory of its own.
            elif "vllm" in sys.modules:
                from vllm.distributed import destroy_distributed_environment, destroy_model_parallel

                destroy_model_parallel()
                destroy_distributed_environment()  # This removes its file from the temporary folder.
        finally:
            os._exit(0)
