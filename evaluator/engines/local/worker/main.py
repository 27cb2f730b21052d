"""The process that holds an engine. Settings for a whole process are made here, and never in the caller."""

import ctypes
import faulthandler
import gc
import os
import pickle
import platform
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from evaluator.errors import EvaluatorError, shorten

READY = b"evaluator worker ready\n"
_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


class Reply(NamedTuple):
    kind: Literal["result", "end", "error"]
    value: Any = None


class WorkerFailure(Exception):
    """A library's error or the worker's death, in a form that can cross between processes."""

    def __init__(self, cause: str, is_out_of_memory: bool) -> None:
        super().__init__(cause, is_out_of_memory)
        self.cause = cause
        self.is_out_of_memory = is_out_of_memory


def serve(owner: int) -> None:
    """Answers the owner's calls, which come on standard input, until it closes that or dies."""
    _end_with(owner)
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    replies.write(READY)
    replies.flush()
    faulthandler.enable()
    _tune_process()

    def reply(message: Reply) -> None:
        replies.write(pickle.dumps(message))
        replies.flush()

    from evaluator.engines.local.worker.service import EngineService

    service = EngineService(lambda count: reply(Reply("result", count)))
    with suppress(EOFError, BrokenPipeError):
        failure = None
        while True:
            request, wants_reply = pickle.load(requests)
            failure = failure or _answer(service, request, reply if wants_reply else lambda message: None)
            if wants_reply:
                reply(Reply("error", failure) if failure else Reply("end"))
                failure = None
    os._exit(0)


def as_failure(error: Exception) -> Exception:
    """Returns the error as the owner should see it: ours as it is, and any other by its whole first cause."""
    if isinstance(error, EvaluatorError):
        return type(error)(str(error))
    root: BaseException = error
    while root.__cause__ is not None:
        root = root.__cause__
    texts = dict.fromkeys(map(_describe, (error, root)))
    cause = ", caused by ".join(texts)
    torch = sys.modules.get("torch")
    is_memory = isinstance(root, (MemoryError, getattr(torch, "OutOfMemoryError", MemoryError)))
    return WorkerFailure(cause, is_memory)


def _describe(error: BaseException) -> str:
    from pydantic import ValidationError

    text = str(error)
    if isinstance(error, ValidationError):  # Its text repeats every argument.
        text = "; ".join(": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
    return shorten(f"{type(error).__name__}: {' '.join(text.split())}".rstrip(":. "), 600)


def _answer(service: object, request: bytes, reply: Callable[[Reply], None]) -> Exception | None:
    """Sends a call's results, and returns its failure if it has one."""
    try:
        method, arguments = pickle.loads(request)
        result = getattr(service, method)(*arguments)
        for value in result if isinstance(result, Generator) else [result]:
            reply(Reply("result", value))
    except Exception as error:  # noqa: BLE001 - It is raised again in the owner.
        traceback.print_exc()
        return as_failure(error)
    return None


def _end_with(owner: int) -> None:
    """Arranges for this process to end when its owner dies, even in the middle of a batch."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    parent = os.getppid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=watch, daemon=True).start()
    if os.name == "posix" and os.getppid() != owner:  # It died before that was arranged.
        os._exit(1)


def _tune_process() -> None:
    # A thread that spins for long takes the core from the one that it waits for, and one that sleeps at once
    # wakes slowly. GNU's OpenMP can spin for about as long as the gap between two kernels.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # Importing torch and vLLM makes millions of objects, which each collection would walk again.
    gc.set_threshold(500_000, 20, 100)
    # With huge pages, torch zeroes a cache and reads weights with far fewer page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # glibc would hand each large tensor back to the kernel, and then fault its pages in again.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
