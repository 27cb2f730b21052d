"""Sharing tasks among workers that may be lost: a free one takes the next."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, PriorityQueue, SimpleQueue
from threading import Event, Semaphore
from typing import Any, Literal, TypeVar

from evaluator.engines.interface import Result, Task
from evaluator.errors import EngineError

TRIES_FOR_A_TASK = 3
_POLL_SECONDS = 0.2

Worker = TypeVar("Worker")

log = logging.getLogger(__name__)


class Lost(EngineError):
    """A replica died or hung, or its engine failed."""

    def __init__(self, message: str, *, by_its_task: bool = True) -> None:
        super().__init__(message)
        self.by_its_task = by_its_task


def dispatch(
    tasks: Sequence[Task],
    workers: Sequence[Worker],
    work: Callable[[Worker, Task, int], Iterator[Result]],
    replace: Callable[[Worker], Worker],
    abandon: Callable[[], None],
) -> Generator[Result, None, None]:
    """Yields results as they come. A lost task is begun again, and `work` is told which try it is.

    It holds at most two results for each worker: one being made, and one that waits to be taken.
    `abandon` must make every unfinished `work` and `replace` return soon.
    """
    waiting: PriorityQueue[tuple[int, int]] = PriorityQueue()  # a task's index, and its try
    events: SimpleQueue[tuple[Literal["result", "done", "gone", "fault"], Any]] = SimpleQueue()
    places = Semaphore(len(workers))
    ended = Event()
    for index in range(len(tasks)):
        waiting.put((index, 1))

    def do(worker: Worker, index: int, tries: int) -> Worker:
        """Returns the worker to go on with."""
        try:
            for result in work(worker, tasks[index], tries):
                while not places.acquire(timeout=_POLL_SECONDS):
                    if ended.is_set():
                        return worker
                events.put(("result", result))
        except Lost as error:
            if ended.is_set():
                return worker
            if tries == TRIES_FOR_A_TASK and error.by_its_task:
                raise EngineError(
                    f"a batch failed on {tries} replicas in turn. The last time, {error}"
                ) from error
            log.warning("A replica is lost, and its batch will be done again: %s", error)
            waiting.put((index, tries + error.by_its_task))
            try:
                return replace(worker)
            except EngineError as cause:
                raise Lost(str(cause)) from cause
        events.put(("done", None))
        return worker

    def serve(worker: Worker) -> None:
        try:
            while (taken := waiting.get()) and not ended.is_set():
                worker = do(worker, *taken)
        except BaseException as error:  # noqa: BLE001 - It is raised again in the driver's thread.
            events.put(("gone" if isinstance(error, Lost) else "fault", error))

    threads = ThreadPoolExecutor(len(workers), "replica")
    try:
        for worker in workers:
            threads.submit(serve, worker)
        unfinished = len(tasks)
        alive = len(workers)
        while unfinished:
            kind = None
            with suppress(Empty):  # Ctrl-C cannot end a wait that has no limit.
                kind, value = events.get(timeout=_POLL_SECONDS)
            if kind == "result":
                yield value
                places.release()
            elif kind == "done":
                unfinished -= 1
            elif kind == "fault":
                raise value
            elif kind == "gone":
                log.warning("A replica could not be replaced: %s", value)
                if not (alive := alive - 1):
                    raise EngineError("no replica is left. Finished rows are kept, so run the command again.")
    finally:
        ended.set()
        abandon()
        for _ in workers:
            waiting.put((-1, 0))  # This wakes a thread that waits for a task.
        threads.shutdown()
