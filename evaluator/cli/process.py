"""Settings for a whole process, which the command may make and a library call may not."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@contextmanager
def generating_process() -> Iterator[None]:
    _keep_freed_memory()
    # Importing torch and vLLM makes millions of objects, which each collection would walk again.
    thresholds = gc.get_threshold()
    gc.set_threshold(500_000, 20, 100)
    atexit.register(_exit_quickly)
    is_main = threading.current_thread() is threading.main_thread()
    # A scheduler's SIGTERM stops a run as cleanly as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        if is_main:
            signal.signal(signal.SIGTERM, previous)


def _exit_quickly() -> None:
    """Skips the last collection, and with it the leak reports that C++ libraries would then print."""
    gc.freeze()
    with suppress(OSError, ValueError):
        sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and then faults its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
