"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import sys
import threading
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_REDRAWS = 1.0


class TerminalProgress:
    """Shows the figures by the clock, so that they move however long an engine's step takes."""

    def __init__(self, *, ends_silently: bool = False) -> None:
        self._ends_silently = ends_silently

    def begin(self, name: str, total: int, done: int, correct: float) -> None:
        self._name = name
        self._total = total
        self._done = done
        self._correct = correct
        self._new_rows = self._tokens = self._stored_tokens = 0
        self._is_scored = True
        self._started = self._advanced = monotonic()
        self._stream = sys.stderr
        self._bar = None
        if self._stream.isatty():
            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(bar_width=None),
                TextColumn("{task.fields[figures]}", markup=False),
                console=Console(file=self._stream),
                auto_refresh=False,
                transient=self._ends_silently,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task(name, total=total, completed=done, figures=self._figures())
            self._bar.start()
        self._ended = threading.Event()
        self._clock = threading.Thread(target=self._show_until_ended, name="progress", daemon=True)
        self._clock.start()

    def add_tokens(self, count: int) -> None:
        self._tokens += count

    def advance(self, rows: int, correct: float | None, tokens: int) -> None:
        self._done += rows
        self._new_rows += rows
        self._correct += correct or 0
        self._is_scored = correct is not None
        self._stored_tokens += tokens
        self._tokens = max(self._tokens, self._stored_tokens)  # Counts in flight come late, or not at all.
        self._advanced = monotonic()

    def end(self) -> None:
        self._ended.set()
        self._clock.join()
        if self._new_rows and not self._ends_silently:
            self._show()
        if self._bar is not None:
            self._bar.stop()

    def _show_until_ended(self) -> None:
        while not self._ended.wait(_SECONDS_BETWEEN_REDRAWS if self._bar else _SECONDS_BETWEEN_LINES):
            self._show()

    def _show(self) -> None:
        if self._bar is None:
            print(f"{self._name}: {self._figures()}", file=self._stream, flush=True)
        else:
            self._bar.update(self._task, completed=self._done, figures=self._figures(), refresh=True)

    def _figures(self) -> str:
        now = monotonic()
        elapsed = max(now - self._started, 1e-9)
        figures = [f"{self._done:,}/{self._total:,} rows"]
        if self._done and self._is_scored:
            figures.append(f"{self._correct / self._done:.1%} right")
        if self._tokens and not self._new_rows:
            figures.append(f"{self._tokens:,} tokens")
        if self._tokens:
            figures.append(f"{self._tokens / elapsed:,.0f} tokens/s")
        # The pace of the finished rows gives the end, until that time has passed.
        pace = (self._advanced - self._started) / max(1, self._new_rows)
        left = self._advanced + pace * (self._total - self._done) - now
        if left > 0:
            figures.append(f"{timedelta(seconds=round(left))} left")
        else:
            figures.append(f"{timedelta(seconds=round(elapsed))} elapsed")
        return ", ".join(figures)
