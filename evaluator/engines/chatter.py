"""Sending what a library prints, from Python or from C, to a log file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import TextIO


@contextmanager
def chatter_to(log: Path) -> Iterator[None]:
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with (log if log.parent.exists() else Path(os.devnull)).open("ab") as file:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
        with redirect_stdout(_library_stream()), redirect_stderr(_library_stream()):
            yield
    finally:
        _flush()
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


@cache
def _library_stream() -> TextIO:
    """vLLM keeps and patches the streams that it finds, so it must never find the real ones."""
    return open(2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, _library_stream()):
        with suppress(OSError):  # A full disk is reported by the write that matters.
            stream.flush()
