"""The owner's side of a worker process: starting it, calling it, keeping its output and ending it."""

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, cast

from evaluator.engines.local.worker.main import READY, Reply, WorkerFailure
from evaluator.errors import EngineError, shorten

# multiprocessing would import the caller's script again, and a fork would inherit its CUDA state.
_BOOTSTRAP = """import sys; sys.path[:] = sys.argv[2:]
from evaluator.engines.local.worker.main import serve; serve(int(sys.argv[1]))"""
_EXIT_SECONDS = 10
_POLL_SECONDS = 0.2
_TAIL_BYTES = 1 << 18
_LOGGED_ERROR = re.compile(r"ERROR .*\] ([\w.]*(?:Error|Exception): .+)")
_STACK_DUMP = "Fatal Python error"


class WorkerProcess:
    """Calls the methods of an `EngineService` in a child process, one at a time and in order."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._lock = threading.Lock()
        self._log: Path | None = None
        self._unlogged = self._tail = b""
        started: Future[subprocess.Popen[bytes]] = Future()
        self._thread = threading.Thread(target=self._run, args=[started], name="engine-worker", daemon=True)
        self._thread.start()
        self._process = started.result()
        self._requests, self._replies = (
            cast(IO[bytes], pipe) for pipe in (self._process.stdin, self._process.stdout)
        )
        self._messages: SimpleQueue[Reply | Exception] = SimpleQueue()
        self._reader = threading.Thread(target=self._receive, name="engine-replies", daemon=True)
        self._reader.start()
        self._is_busy = False

    @property
    def is_usable(self) -> bool:
        """Whether the worker is alive, and no call was abandoned halfway."""
        return not self._is_busy and self._process.poll() is None

    def log_to(self, log: Path) -> None:
        """Appends what the worker prints to a file, with all that it printed before it had one."""
        self._log = log
        self._keep(b"")

    def send(self, method: str, *arguments: object) -> None:
        """Makes a call without waiting. If it fails, the next call that waits raises that failure."""
        self._write(method, arguments, wants_reply=False)

    def call(self, method: str, *arguments: object) -> Any:
        [result] = self.stream(method, *arguments)
        return result

    def stream(self, method: str, *arguments: object) -> Iterator[Any]:
        """Yields a method's result, or each of its results if it is a generator."""
        self._is_busy = True
        self._write(method, arguments, wants_reply=True)
        while (message := self._read()).kind == "result":
            yield message.value
        self._is_busy = False
        if message.kind == "end":
            with self._lock:
                self._tail = b""  # What was printed until now explains no later failure.
        else:
            raise (
                self._with_logged_cause(message.value)
                if isinstance(message.value, WorkerFailure)
                else message.value
            )

    def close(self) -> None:
        """Returns when the worker is gone and its memory is free. Only an idle engine is asked to stop."""
        if self._requests.closed:
            return
        has_engine = self._log is not None
        if has_engine and self.is_usable:
            self.send("exit")
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
        self._kill()
        self._reader.join(_EXIT_SECONDS)
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()

    def _run(self, started: "Future[subprocess.Popen[bytes]]") -> None:
        """Starts the worker and collects its output.

        Linux ends the worker with the thread that started it, so this one lasts as long as its output.
        """
        try:
            process = subprocess.Popen(
                [sys.executable, "-u", "-c", _BOOTSTRAP, str(os.getpid()), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._variables,
                process_group=0,  # Ctrl-C is for the owner, who then ends the worker.
            )
        except OSError as error:
            started.set_exception(EngineError(f"cannot start a process for the engine ({error})."))
            return
        started.set_result(process)
        with cast(IO[bytes], process.stderr) as output:
            while printed := os.read(output.fileno(), 1 << 16):
                self._keep(printed)
        process.wait()

    def _keep(self, printed: bytes) -> None:
        with self._lock:
            self._tail = (self._tail + printed)[-_TAIL_BYTES:]
            self._unlogged += printed
            if self._log is not None:
                # A full disk is reported by the write that matters.
                with suppress(OSError), self._log.open("ab") as file:
                    file.write(self._unlogged)
                self._unlogged = b""

    def _write(self, method: str, arguments: tuple[object, ...], *, wants_reply: bool) -> None:
        request = pickle.dumps((method, arguments))
        with suppress(OSError):  # The next read says why the worker is gone.
            pickle.dump((request, wants_reply), self._requests)
            self._requests.flush()

    def _read(self) -> Reply:
        """Returns the next message. It polls, since polars makes the system restart a read that Ctrl-C interrupts."""
        while True:
            with suppress(Empty):
                message = self._messages.get(timeout=_POLL_SECONDS)
                break
            if self._process.poll() is not None:
                self._kill()  # A child that it forked may hold the pipe open.
        if isinstance(message, Reply):
            return message
        self._messages.put(message)  # Nothing follows it, so any later call fails in the same way.
        raise self._death() if isinstance(message, EOFError | pickle.UnpicklingError) else message

    def _receive(self) -> None:
        """Takes each reply as it comes, so that an engine never waits for its owner."""
        try:
            any(
                line.endswith(READY) for line in self._replies
            )  # Python's start-up may print something first.
            while True:
                self._messages.put(pickle.load(self._replies))
        except Exception as error:  # noqa: BLE001 - It is raised again in the thread that waits.
            self._messages.put(error)

    def _with_logged_cause(self, failure: WorkerFailure) -> WorkerFailure:
        """Adds the cause from the log to a failure.

        vLLM logs some causes, such as those in its own workers, and raises only "see the logs".
        """
        self._kill()  # An engine that has failed is not used again, and now its output is complete.
        logged = _LOGGED_ERROR.search(self._tail.decode(errors="replace"))
        if logged is None or logged[1].partition(": ")[2][:40] in failure.cause:
            return failure
        return WorkerFailure(
            f"{failure.cause}, after {shorten(logged[1].strip(), 400)}", failure.is_out_of_memory
        )

    def _death(self) -> WorkerFailure:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._kill()
        status = self._process.returncode
        name = next((each.name for each in signal.Signals if each == -status), None)
        if name == "SIGKILL":
            return WorkerFailure("its process was killed by SIGKILL, as happens when memory runs out", False)
        ending = f"was ended by {name}" if name else f"exited with status {status}"
        lines = self._tail.decode(errors="replace").partition(_STACK_DUMP)[0].strip().splitlines()
        last_words = f", and last printed: {shorten(lines[-1].strip(), 400)}" if lines else ""
        return WorkerFailure(f"its process {ending}{last_words}", False)

    def _kill(self) -> None:
        if sys.platform == "win32":
            self._process.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):  # An engine on several cards has children.
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._thread.join(_EXIT_SECONDS)
