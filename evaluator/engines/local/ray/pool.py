"""A host whose engines are replicas on Ray."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from threading import Event
from time import monotonic, perf_counter
from typing import Any

from evaluator.contract.schema import Model
from evaluator.engines.interface import Result, Task
from evaluator.engines.local.backend import (
    Decoding,
    EngineSettings,
    Finished,
    GenerateTokens,
    TokenRequest,
)
from evaluator.engines.local.model.facts import ModelFacts, read_facts
from evaluator.engines.local.model.weights import Weights
from evaluator.engines.local.ray.actor import Replica, Reply
from evaluator.engines.local.ray.cluster import connected
from evaluator.engines.local.ray.dispatch import Lost, dispatch
from evaluator.engines.local.sizing.hardware import DeviceRequest, usable_cores
from evaluator.engines.local.sizing.machine import Machine
from evaluator.engines.local.worker import host
from evaluator.errors import EngineError, EvaluatorError, first_line
from evaluator.util.differences import differences
from evaluator.version import __version__

PLACEMENT_SECONDS = 60
SILENCE_SECONDS = 120  # An engine reports after each step, so this is the longest that a step may take.
_PATIENCE_GROWTH = 4  # A task that is tried again may just have slow steps.
_START_SECONDS = 1800
_POLL_SECONDS = 1.0
_STOP_SECONDS = 10

Actor = Any

_logger = logging.getLogger(__name__)


class ReplicaPool:
    def __init__(self, request: DeviceRequest) -> None:
        self._count = request.replicas or 1
        self._address = request.ray_address
        self.request = request
        self._engines: dict[tuple[str, bool], None] = {}
        self._models: dict[Path, Model] = {}
        self._actors: list[Actor] = []
        self._stack = ExitStack()
        self._idle = Event()  # set when no thread should wait for a replica any longer
        self._log: Path | None = None
        self._machine: Machine | None = None
        self._warned_of_idle = False

    def require_installed(self, engine: str, *, has_adapter: bool) -> None:
        """Notes what to ask of the replicas once they start. The driver needs only a tokenizer."""
        self._engines[engine, has_adapter] = None

    def machine(self) -> Machine:
        self._idle.clear()
        if self._machine is None:
            self._ray = self._stack.enter_context(connected(self._address, self._count))
            self._plan_resources()
            self._start(self._count)
        else:
            self._refill()
        described = self._ask_all("describe", list(self._engines))
        machines: list[Machine] = [machine for _, machine in described]
        first = machines[0]
        self._environment = first.environment
        for each in described:
            self._require_alike(*each)
        # Replicas on one CPU share its memory.
        sharing = Counter(name for name, machine in described if machine.device == "cpu")
        free = min(machine.free_bytes // max(1, sharing[name]) for name, machine in described)
        self._machine = replace(first, free_bytes=free)
        return self._machine

    def facts(self, folder: Path) -> ModelFacts:
        return read_facts(folder)

    def prepare(self, engine: str, *, batch_invariant: bool) -> None:
        """Does nothing: each replica imports its engine when it is first used."""

    def weights(self, model: Model) -> Weights:
        weights: Weights = self._ask_all("weights", model, seconds=inf)[0]  # It may download.
        self._models[weights.folder] = model.model_copy(update={"adapter": None, "adapter_revision": None})
        return weights

    def use(self, settings: EngineSettings, decoding: Decoding, log: Path) -> dict[str, object]:
        self._log = log
        self._use = host.backend_for(settings), self._models[settings.model_folder], settings, decoding
        self._idle.clear()
        self._refill()
        self._effective, *others = self._ask_all("use", *self._use)
        for other in others:
            _require_equal(self._effective, other, "another replica's engine")
        return dict(self._effective)

    def schedule(
        self, tasks: Sequence[Task], work: Callable[[Task, GenerateTokens], Iterator[Result]]
    ) -> Generator[tuple[Result, float], None, None]:
        if len(tasks) < len(self._actors) and not self._warned_of_idle:
            self._warned_of_idle = True
            _logger.warning(
                "Only %d of %d replicas have work. A lower generation.batch_size makes more batches or windows.",
                *(len(tasks), len(self._actors)),
            )

        def on_replica(actor: Actor, task: Task, tries: int) -> Iterator[Result]:
            if not self._is_alive(actor):
                raise Lost("it died while it was idle.", by_its_task=False)
            seconds = SILENCE_SECONDS * _PATIENCE_GROWTH ** (tries - 1)
            return work(task, partial(self._generate, actor, seconds))

        def renew(lost: Actor) -> Actor:
            self._drop(lost)
            actor = self._enlist()
            with self._dropped_on_failure(actor):
                self._answer(actor.call.remote("weights", self._use[1]), inf)
                _require_equal(
                    self._effective, self._answer(actor.call.remote("use", *self._use)), "its engine"
                )
            return actor

        last = perf_counter()
        with closing(dispatch(tasks, list(self._actors), on_replica, renew, self._idle.set)) as results:
            for result in results:
                before = last
                last = perf_counter()
                yield result, last - before

    def release(self) -> None:
        self.close()
        self._count = self.request.replicas or 1
        self._machine = None
        self._engines.clear()

    def close(self) -> None:
        self._idle.set()
        with self._stack:
            if actors := list(self._actors):
                # An engine over several cards has processes of its own to end.
                if self.request.tensor_parallel > 1:
                    stopping = [actor.call.remote("close") for actor in actors]
                    self._ray.wait(stopping, num_returns=len(actors), timeout=_STOP_SECONDS)
                for actor in actors:
                    self._drop(actor)

    def _generate(
        self, actor: Actor, seconds: float, requests: Sequence[TokenRequest]
    ) -> Iterator[Finished | int]:
        try:
            steps, has_more = self._answer(actor.call.remote("begin_stream", requests), seconds)
            yield from steps
            while has_more:
                steps, has_more = self._answer(actor.call.remote("go_on"), seconds)
                yield from steps
        except EngineError as error:
            raise Lost(str(error)) from error

    def _refill(self) -> None:
        """Replaces the replicas that were lost during or after an earlier run."""
        for actor in list(self._actors):
            if not self._is_alive(actor):
                self._drop(actor)
        while len(self._actors) < self._count:
            try:
                self._enlist()
            except EngineError as error:
                _logger.warning("A replica could not be replaced: %s", error)
                self._count = len(self._actors)

    def _plan_resources(self) -> None:
        has = self._ray.cluster_resources()
        request = self.request
        on_gpus = request.device == "cuda" or (request.device == "auto" and has.get("GPU", 0) > 0)
        self._replica_request = replace(request, device="cuda" if on_gpus else "cpu")
        is_own = self._address is None
        given = os.environ.get("OMP_NUM_THREADS", "")
        threads = int(given) if given.isdecimal() else max(1, usable_cores() // self._count if is_own else 1)
        self._variables = {"OMP_NUM_THREADS": str(threads)} | ({"HOME": str(Path.home())} if is_own else {})
        self._needs = {
            "CPU": 1 if is_own or on_gpus else threads,
            "GPU": request.tensor_parallel if on_gpus else 0,
        }
        for kind, each in self._needs.items():
            nodes = (node["Resources"].get(kind, 0) for node in self._ray.nodes() if node["Alive"])
            # A replica lives on one node.
            if each and (room := sum(int(count // each) for count in nodes)) < self._count:
                raise EngineError(
                    f"{self._count} replicas need {each} {kind} each, and Ray has {has.get(kind, 0):g}, "
                    f"which is room for {room}. Lower --replicas, or add nodes."
                )

    def _start(self, count: int) -> list[Actor]:
        actor_class = self._ray.remote(Replica).options(
            num_cpus=self._needs["CPU"], num_gpus=self._needs["GPU"], scheduling_strategy="SPREAD"
        )
        actors = [actor_class.remote(self._replica_request, self._variables) for _ in range(count)]
        self._actors += actors
        deadline = monotonic() + PLACEMENT_SECONDS
        try:
            for actor in actors:
                self._get(actor.__ray_ready__.remote(), deadline)
        except (TimeoutError, EngineError) as error:
            free = self._ray.available_resources()
            for actor in actors:
                self._drop(actor)
            if isinstance(error, EngineError):
                raise EngineError(f"{error} Each node needs evaluator {__version__} installed.") from error
            lacking = ", ".join(
                f"{n} {kind} each ({free.get(kind, 0):g} free)" for kind, n in self._needs.items() if n
            )
            raise EngineError(
                f"Ray found no room for {count} replicas in {PLACEMENT_SECONDS} s: they need {lacking}. "
                "Lower --replicas, or free the cluster."
            ) from error
        return actors

    def _enlist(self) -> Actor:
        [actor] = self._start(1)
        with self._dropped_on_failure(actor):
            self._require_alike(*self._answer(actor.call.remote("describe", list(self._engines))))
        return actor

    @contextmanager
    def _dropped_on_failure(self, actor: Actor) -> Iterator[None]:
        try:
            yield
        except EvaluatorError as error:
            self._drop(actor)
            raise EngineError(str(error)) from error

    def _is_alive(self, actor: Actor) -> bool:
        with suppress(EngineError, TimeoutError):
            return bool(self._get(actor.__ray_ready__.remote(), monotonic() + SILENCE_SECONDS))
        return False

    def _drop(self, actor: Actor) -> None:
        with suppress(ValueError):
            self._actors.remove(actor)
            if self._ray.is_initialized():  # Ray would start itself anew.
                self._ray.kill(actor)

    def _ask_all(self, method: str, *arguments: object, seconds: float = _START_SECONDS) -> list[Any]:
        if not self._actors:
            raise EngineError("no replica is left. Finished runs are kept, so run the command again.")
        calls = [actor.call.remote(method, *arguments) for actor in self._actors]
        return [self._answer(call, seconds) for call in calls]

    def _answer(self, reference: object, seconds: float = _START_SECONDS) -> Any:
        try:
            reply: Reply = self._get(reference, monotonic() + seconds)
        except TimeoutError:
            raise EngineError(f"a replica hung: it gave no sign of work for {seconds:g} s.") from None
        if reply.log_output and self._log is not None:
            with suppress(OSError), self._log.open("ab") as file:
                file.write(reply.log_output)
        if reply.error is not None:
            raise type(reply.error)(f"{reply.error}" + (f" See {self._log}" if self._log else ""))
        return reply.value

    def _get(self, reference: object, deadline: float) -> Any:
        """Waits for a result in short spells, so that a stopped run leaves no thread behind."""
        while not self._idle.is_set():
            try:
                return self._ray.get(reference, timeout=_POLL_SECONDS)
            except self._ray.exceptions.GetTimeoutError:
                if monotonic() > deadline:
                    raise TimeoutError from None
            except self._ray.exceptions.RayError as error:
                raise EngineError(
                    f"a replica died ({first_line(getattr(error, 'cause', None) or error)})."
                ) from error
        raise EngineError("the run has ended.")

    def _require_alike(self, name: str, machine: Machine) -> None:
        _require_equal(self._environment, machine.environment, f"the replica on {name}")


def _require_equal(first: dict[str, Any], other: dict[str, Any], subject: str) -> None:
    if found := differences(first, other):
        unlike = "; ".join(f"{key} {new}, not {old}" for key, (old, new) in found.items())
        raise EngineError(
            f"{subject} has {unlike}. Unlike replicas would give unlike outputs, so make the nodes the same."
        )
