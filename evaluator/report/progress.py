"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import io
import os
import sys
from datetime import timedelta
from time import monotonic
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 5


class TerminalProgress:
    def __init__(self) -> None:
        self._bar: Progress | None = None

    def begin(self, name: str, total: int, done: int, correct: int) -> None:
        self._name, self._total, self._done, self._correct = name, total, done, correct
        self._new_rows = self._tokens = 0
        self._is_scored = True
        self._started = monotonic()
        self._printed = float("-inf")
        if sys.stderr.isatty():
            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(bar_width=None),
                TextColumn("{task.fields[figures]}", markup=False),
                console=Console(file=_own_stderr()),
                refresh_per_second=1,  # A CPU engine wants every core.
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task(name, total=total, completed=done, figures=self._figures())
            self._bar.start()

    def advance(self, rows: int, correct: int | None, tokens: int) -> None:
        self._done += rows
        self._new_rows += rows
        self._correct += correct or 0
        self._is_scored = correct is not None
        self._tokens += tokens
        if self._bar is not None:
            self._bar.update(self._task, completed=self._done, figures=self._figures())
        elif self._done == self._total or monotonic() - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed = monotonic()
            print(f"{self._name}: {self._figures()}", file=sys.stderr, flush=True)

    def end(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            if self._bar.console.file is not sys.stderr:
                self._bar.console.file.close()
            self._bar = None

    def _figures(self) -> str:
        figures = [f"{self._done:,}/{self._total:,} rows"]
        if self._done and self._is_scored:
            figures.append(f"{self._correct / self._done:.1%} right")
        if self._new_rows:
            elapsed = max(monotonic() - self._started, 1e-9)
            left = timedelta(seconds=round(elapsed / self._new_rows * (self._total - self._done)))
            figures += [f"{self._tokens / elapsed:,.0f} tokens/s", f"{left} left"]
        return ", ".join(figures)


def _own_stderr() -> TextIO:
    """The bar redraws while the process's standard error points at the engine's log."""
    try:
        return os.fdopen(os.dup(sys.stderr.fileno()), "w", encoding=sys.stderr.encoding, errors="replace")
    except io.UnsupportedOperation:
        return sys.stderr
