"""A host with one worker process. It starts, reuses and stops the engine, and explains its failures."""

import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar, cast

from evaluator.engines.local.backend import (
    Backend,
    Decoding,
    EngineSettings,
    Finished,
    GenerateTokens,
    TokenRequest,
)
from evaluator.engines.local.classifiers import TransformersClassifier, VllmClassifier
from evaluator.engines.local.model.facts import ModelFacts
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.engines.local.sizing.machine import Machine
from evaluator.engines.local.transformers_backend import TransformersBackend
from evaluator.engines.local.vllm import backend as vllm_backend
from evaluator.engines.local.vllm import settings as vllm_settings
from evaluator.engines.local.worker.main import WorkerFailure
from evaluator.engines.local.worker.process import WorkerProcess
from evaluator.errors import EngineError

if TYPE_CHECKING:  # These need pydantic, and the worker should be started before that is imported.
    from evaluator.contract.schema import Model
    from evaluator.engines.local.model.weights import Weights

Task = TypeVar("Task")
Result = TypeVar("Result")
Start = Callable[[EngineSettings], Backend]

BACKENDS: dict[str, Start] = {"vllm": vllm_backend.VllmBackend, "transformers": TransformersBackend}
CLASSIFIERS: dict[str, Start] = {"vllm": VllmClassifier, "transformers": TransformersClassifier}
# With these, an engine that a training job starts would try to join the job's own processes.
_OF_A_TRAINER = re.compile(
    r"(?:LOCAL_|GROUP_|ROLE_)?(?:RANK|WORLD_SIZE)|MASTER_(?:ADDR|PORT)|(?:TORCHELASTIC|ACCELERATE)_.*"
)
_FIRST_IMPORTS = ("torch", "transformers.models.auto.configuration_auto")
_IMPORTS_FOR_A_CONFIG = ("transformers.activations",)
_RUN_AGAIN = "Finished rows are kept, so fix the cause and run the command again."
_REINSTALL = "Fix that, or install again: remove .venv and run `make setup`."


def backend_for(settings: EngineSettings) -> Start:
    return (CLASSIFIERS if settings.classifies else BACKENDS)[settings.engine]


def require_installed(engine: str, has_adapter: bool) -> None:
    if engine == "vllm" and find_spec("vllm") is None:
        raise EngineError(
            "vLLM is not installed. Run `make setup` in a checkout, install the vllm extra, "
            "or pass --set generation.engine=transformers."
        )
    packages = ["torch", "transformers", "psutil"]
    if has_adapter and engine != "vllm":
        packages.append("peft")
    for package in packages:
        if find_spec(package) is None:
            raise EngineError(
                f"{package} is not installed. Run `make setup` in a checkout, or install the transformers extra."
            )


class LocalHost:
    """Holds one engine at a time, in a worker process, for as long as the same settings are asked for."""

    def __init__(
        self, request: DeviceRequest, *, names_its_log: bool = True, only_inspects: bool = False
    ) -> None:
        self._first_imports = _FIRST_IMPORTS[:1] if only_inspects else _FIRST_IMPORTS
        self._imports_for_a_config = () if only_inspects else _IMPORTS_FOR_A_CONFIG
        self.request = request
        self._names_its_log = names_its_log
        # Each worker gets these, so that one inspection holds for all.
        self._variables = {
            name: value for name, value in os.environ.items() if not _OF_A_TRAINER.fullmatch(name)
        }
        self._machine: Machine | None = None
        self._log: Path | None = None
        self._prepared: tuple[str, bool] | None = None
        self._settings: EngineSettings | None = None
        self._start_worker()

    def require_installed(self, engine: str, *, has_adapter: bool) -> None:
        require_installed(engine, has_adapter)

    def machine(self) -> Machine:
        """Returns the machine as it was before an engine took memory and set variables, as a cold run finds it."""
        worker = self._usable_worker()
        if self._machine is None or self._prepared is None:
            with self._explained("torch failed to inspect this machine", _REINSTALL):
                self._machine = cast(Machine, worker.call("machine", self.request))
            if (
                self._imports_for_a_config
            ):  # The owner now finds the model's files, and the worker need not wait.
                worker.send("prepare", {}, self._imports_for_a_config)
        return self._machine

    def facts(self, folder: Path) -> ModelFacts:
        with self._explained("transformers failed to read the model's config", _REINSTALL):
            return cast(ModelFacts, self._usable_worker().call("facts", folder))

    def prepare(self, engine: str, *, batch_invariant: bool) -> None:
        if self._prepared == (engine, batch_invariant):
            return
        # vLLM reads its variables as it is imported. And a look at several cards leaves a context on each.
        if self._prepared is not None or self.request.tensor_parallel > 1:
            self._replace_worker()
        self._prepared = engine, batch_invariant
        if engine == "vllm":
            self._worker.send("prepare", vllm_settings.variables(batch_invariant), vllm_settings.IMPORTS)

    def require_vllm_build(self, machine: Machine) -> None:
        self.prepare("vllm", batch_invariant=False)
        with self._explained("vLLM cannot be imported", _REINSTALL):
            self._worker.call("require_vllm_build", machine.kind)

    def weights(self, model: "Model") -> "Weights":
        from evaluator.engines.local.model.weights import inspect_weights

        return inspect_weights(model)

    def use(
        self, settings: EngineSettings, decoding: Decoding, log: Path, start: Start | None = None
    ) -> dict[str, object]:
        # Only the end of its process is sure to free a card, and to undo what vLLM chose for the last model.
        is_spent = settings.device != "cpu" and self._settings not in (None, settings)
        if is_spent or not self._worker.is_usable:
            self._replace_worker()
        self.prepare(settings.engine, batch_invariant=settings.tuning.batch_invariant)
        self._settings = settings
        self._log = log
        self._worker.log_to(log)
        with self._explained(f"{settings.engine} failed to start"):
            return dict(self._worker.call("use", start or backend_for(settings), settings, decoding))

    def schedule(
        self, tasks: Sequence[Task], work: Callable[[Task, GenerateTokens], Iterator[Result]]
    ) -> Generator[tuple[Result, float], None, None]:
        for task in tasks:
            started = perf_counter()
            for result in work(task, self.stream_tokens):
                yield result, perf_counter() - started
                started = perf_counter()

    def stream_tokens(self, requests: Sequence[TokenRequest]) -> Iterator[Finished | int]:
        """Yields outputs as they end, and about twice a second a count of new tokens."""
        assert self._settings is not None
        with self._explained(f"{self._settings.engine} failed to generate"):
            yield from self._worker.stream("serve_requests", requests)

    def release(self) -> None:
        self._worker.close()  # The next call finds it unusable, and replaces it.

    def close(self) -> None:
        self._worker.close()

    def _usable_worker(self) -> WorkerProcess:
        """Returns the worker, and replaces it first if a failure has ended it."""
        if not self._worker.is_usable:
            self._replace_worker()
        return self._worker

    def _start_worker(self) -> None:
        self._worker = WorkerProcess(self._variables)
        self._prepared = self._settings = None
        self._worker.send("prepare", {}, self._first_imports)

    def _replace_worker(self) -> None:
        self._worker.close()
        self._start_worker()

    @contextmanager
    def _explained(self, what: str, remedy: str = _RUN_AGAIN) -> Iterator[None]:
        try:
            yield
        except WorkerFailure as failure:
            if failure.is_out_of_memory:
                is_by_share = (
                    self._settings
                    and self._settings.tuning.window_problems
                    and self._settings.device != "cpu"
                )
                less = (
                    "pass --fresh with a lower --gpu-memory" if is_by_share else "lower generation.batch_size"
                )
                remedy = f"There is too little memory: free some, or {less}."
            log = f" See {self._log}" if self._log and self._names_its_log else ""
            raise EngineError(f"{what} ({failure.cause}). {remedy}{log}") from failure
