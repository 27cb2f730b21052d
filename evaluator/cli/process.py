"""Settings for a whole process, which the command may make and a library call may not."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from evaluator.engines.hardware import keep_freed_memory


@contextmanager
def generating_process() -> Iterator[None]:
    keep_freed_memory()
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
