"""The time limit on a step of the nightly job."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from evaluator.errors import EngineError, EvaluatorError, first_line


@contextmanager
def step(name: str, minutes: float) -> Iterator[None]:
    """Turns an overrun, and any failure, into an `EngineError` that names the step.

    An overrun interrupts the step as SIGTERM does, which also ends its worker process.
    """
    is_late = threading.Event()

    def interrupt() -> None:
        is_late.set()
        _thread.interrupt_main(signal.SIGTERM)

    timer = threading.Timer(60 * minutes, interrupt)
    try:
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            timer.join()
    except KeyboardInterrupt:
        if not is_late.is_set():
            raise
        raise EngineError(
            f"{name} was stopped after {minutes:g} minutes. To allow more, raise --step-minutes."
        ) from None
    except Exception as error:
        cause = (
            error if isinstance(error, EvaluatorError) else f"{type(error).__name__}: {first_line(error)}."
        )
        raise EngineError(f"{name} failed: {cause}") from error
