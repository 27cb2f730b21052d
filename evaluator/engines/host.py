"""Starting, sharing and stopping engines, and putting their failures in a user's words."""

import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Protocol, TypeVar

from evaluator.contract.schema import Model
from evaluator.engines.chatter import chatter_to
from evaluator.engines.environment import Machine, inspect_machine
from evaluator.engines.hardware import DeviceRequest, release_memory
from evaluator.engines.protocol import Decoding, Engine, EngineSettings, Finished, Generate, Request
from evaluator.engines.transformers_engine import TransformersEngine
from evaluator.engines.vllm_engine import VllmEngine
from evaluator.engines.weights import Weights, inspect_weights
from evaluator.errors import EngineError, EvaluatorError, first_line

Task = TypeVar("Task")
Result = TypeVar("Result")

ENGINES: dict[str, Callable[[EngineSettings], Engine]] = {
    "vllm": VllmEngine,
    "transformers": TransformersEngine,
}
_OUT_OF_MEMORY = ("out of memory", "allocate memory", "bad_alloc", "available memory", "free memory")


class Host(Protocol):
    """Where a run's engines are: in this process, or on Ray."""

    def require_installed(self, engine: str, *, has_adapter: bool) -> None: ...

    def machine(self) -> Machine: ...

    def weights(self, model: Model) -> Weights: ...

    def use(self, settings: EngineSettings, decoding: Decoding, log: Path) -> dict[str, object]:
        """Readies engines that write to `log`, and returns their effective settings."""

    def each(
        self, tasks: Sequence[Task], work: Callable[[Task, Generate], Iterator[Result]]
    ) -> Generator[tuple[Result, float], None, None]:
        """Does each task on one engine. Yields results as they come, with the seconds that they add to the run."""

    def close(self) -> None: ...


def require_installed(engine: str, has_adapter: bool) -> None:
    if engine == "vllm" and find_spec("vllm") is None:
        raise EngineError(
            "vLLM is not installed. Run `make setup` in a checkout, install the vllm extra (see the README), "
            "or pass --set generation.engine=transformers."
        )
    for package in ("torch", "transformers", "psutil", *["peft"] * (has_adapter and engine != "vllm")):
        if find_spec(package) is None:
            raise EngineError(
                f"{package} is not installed. Run `make setup` in a checkout, or install the transformers extra."
            )


class EngineHost:
    """Holds one engine at a time, in this process, for as long as the same settings are asked for."""

    def __init__(self, request: DeviceRequest) -> None:
        self._request = request
        self._engine: Engine | None = None
        self._settings: EngineSettings | None = None
        self._decoding: Decoding | None = None
        self._log = Path()

    def require_installed(self, engine: str, *, has_adapter: bool) -> None:
        require_installed(engine, has_adapter)

    def machine(self) -> Machine:
        return inspect_machine(self._request)

    def weights(self, model: Model) -> Weights:
        return inspect_weights(model)

    def use(self, settings: EngineSettings, decoding: Decoding, log: Path) -> dict[str, object]:
        if settings != self._settings and self._engine is not None:
            self.close()
            release_memory(settings.device)
        self._settings, self._decoding, self._log = settings, decoding, log
        with self._guarded("start"):
            if self._engine is None:
                self._engine = ENGINES[settings.engine](settings)
            else:
                print("This run shares the engine of the one before it, whose log has the start-up.")
            return self._engine.effective_settings()

    def each(
        self, tasks: Sequence[Task], work: Callable[[Task, Generate], Iterator[Result]]
    ) -> Generator[tuple[Result, float], None, None]:
        for task in tasks:
            started = perf_counter()
            for result in work(task, self.generate):
                yield result, perf_counter() - started
                started = perf_counter()

    def generate(self, requests: Sequence[Request]) -> Iterator[Finished]:
        assert self._engine is not None and self._decoding is not None
        outputs = self._engine.generate(requests, self._decoding)
        while True:
            with self._guarded("generate"):
                finished = next(outputs, None)
            if finished is None:
                return
            yield finished

    def close(self) -> None:
        if self._engine is not None:
            engine, self._engine = self._engine, None
            # Every finished row is stored by now, so a failure to stop is no reason to fail.
            with suppress(EngineError, OSError), self._guarded("stop"):
                engine.close()

    @contextmanager
    def _guarded(self, action: str) -> Iterator[None]:
        assert self._settings is not None
        with chatter_to(self._log):
            try:
                yield
            except EvaluatorError:
                raise
            except Exception as error:
                traceback.print_exc()
                if isinstance(error, MemoryError) or any(
                    sign in str(error).lower() for sign in _OUT_OF_MEMORY
                ):
                    remedy = "There is too little memory: free some, or lower generation.batch_size."
                else:
                    remedy = "Finished batches are kept, so mend the cause and run the command again."
                raise EngineError(
                    f"{self._settings.engine} failed to {action} ({first_line(error)}). {remedy} See {self._log}"
                ) from error
