"""A scheduler that does tasks in threads, with a limit on the requests under way."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Any

from evaluator.engines.interface import Completion, Generate, Request, Result, Task

_POLL_SECONDS = 0.2


class _Stopped(Exception):
    pass


@dataclass(frozen=True)
class RequestThreads:
    send: Callable[[Request], Completion]
    concurrency: int
    disconnect: Callable[[], None]

    def schedule(
        self, tasks: Sequence[Task], work: Callable[[Task, Generate], Iterator[Result]]
    ) -> Generator[tuple[Result, float], None, None]:
        """Does the tasks in threads.

        After a failure nothing more is sent, and what is under way is yielded before the failure is raised.

        The threads are daemons, so that Ctrl-C need not wait for a long request.
        """
        waiting = iter(tasks)
        stopped = threading.Event()
        requests: SimpleQueue[tuple[int, Request, SimpleQueue[Any]] | None] = SimpleQueue()
        results: SimpleQueue[list[Result] | None] = SimpleQueue()
        failures: list[Exception] = []

        def fail(error: Exception) -> None:
            failures.append(error)
            stopped.set()

        def send_each() -> None:
            for index, request, replies in iter(requests.get, None):
                reply = None
                try:
                    reply = None if stopped.is_set() else (index, self.send(request))
                except Exception as error:  # noqa: BLE001 - It is raised again in the caller.
                    fail(error)
                replies.put(reply)

        def ask(asked: Sequence[Request]) -> Iterator[list[tuple[int, Completion]]]:
            replies: SimpleQueue[tuple[int, Completion] | None] = SimpleQueue()
            with in_order:  # A problem's samples stay together, so that few problems are half done.
                if stopped.is_set():
                    raise _Stopped
                for index, request in enumerate(asked):
                    requests.put((index, request, replies))
            for _ in asked:
                if (reply := replies.get()) is None:
                    raise _Stopped
                yield [reply]

        def do_each() -> None:
            try:
                for task in waiting:
                    results.put(list(work(task, ask)))
            except Exception as error:  # noqa: BLE001 - It is raised again in the caller.
                fail(error)
            results.put(None)

        # With more tasks begun than requests allowed, a sender never waits for its next one.
        in_order = threading.Lock()
        working = min(self.concurrency * 5 // 4, len(tasks))
        last = perf_counter()  # The first threads are at work while the others start.
        for target in [do_each] * working + [send_each] * self.concurrency:
            threading.Thread(target=target, name="request", daemon=True).start()
        try:
            while working:
                try:
                    done = results.get(timeout=_POLL_SECONDS)
                except Empty:
                    continue
                working -= done is None
                for result in done or ():
                    before = last
                    last = perf_counter()
                    yield result, last - before
            if failures:
                raise failures[0]
        finally:
            with in_order:
                stopped.set()
                for _ in range(self.concurrency):
                    requests.put(None)
            self.disconnect()
