"""Sharing tasks among workers that may be lost: a free one takes the next."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from evaluator.errors import EngineError

TRIES_FOR_A_TASK = 3

Task = TypeVar("Task")
Result = TypeVar("Result")
Worker = TypeVar("Worker")

log = logging.getLogger(__name__)


class Lost(EngineError):
    """A replica died, or its engine failed."""

    def __init__(self, message: str, *, by_its_task: bool = True) -> None:
        super().__init__(message)
        self.by_its_task = by_its_task


def dispatch(
    tasks: Sequence[Task],
    workers: Sequence[Worker],
    work: Callable[[Worker, Task], Result],
    replace: Callable[[Worker], Worker],
    abandon: Callable[[], None],
) -> Generator[Result, None, None]:
    """Holds at most two results for each worker: one being made, and one that waits to be taken.

    `abandon` must make every unfinished `work` and `replace` return soon.
    """
    waiting = deque((task, 1) for task in tasks)
    free = deque(workers)
    working: dict[Future[Any], tuple[Worker, Task, int]] = {}
    starting: set[Future[Any]] = set()
    threads = ThreadPoolExecutor(len(workers), "replica")

    def hand_out() -> None:
        while free and waiting:
            worker, (task, tries) = free.popleft(), waiting.popleft()
            working[threads.submit(work, worker, task)] = worker, task, tries

    try:
        hand_out()
        while working or (waiting and starting):
            results, fault = [], None
            for future in wait([*working, *starting], return_when=FIRST_COMPLETED).done:
                if future in starting:
                    starting.remove(future)
                    try:
                        free.append(future.result())
                    except EngineError as error:
                        log.warning("A replica could not be replaced: %s", error)
                    continue
                worker, task, tries = working.pop(future)
                try:
                    results.append(future.result())
                    free.append(worker)
                except Lost as error:
                    if tries == TRIES_FOR_A_TASK and error.by_its_task:
                        fault = EngineError(
                            f"a batch failed on {tries} replicas in turn. The last time, {error}"
                        )
                        continue
                    log.warning("A replica is lost, and its batch will be done again: %s", error)
                    waiting.appendleft((task, tries + error.by_its_task))
                    starting.add(threads.submit(replace, worker))
            if fault is None:
                hand_out()  # first, so that no replica waits for the driver's scoring
            yield from results
            if fault is not None:
                raise fault
        if waiting:
            raise EngineError("no replica is left. Finished batches are kept, so run the command again.")
    finally:
        abandon()
        threads.shutdown(cancel_futures=True)
