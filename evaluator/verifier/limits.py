"""The bounds on the verifier's work. None is a clock, so a verdict is the same everywhere."""

MAX_CHARACTERS = 10_000
MAX_TOKENS = 2_000
MAX_DEPTH = 32
MAX_PLUS_MINUS = 4
MAX_PROGRESSION = 5_000
MAX_EXACT_BITS = 1 << 17
MAX_PRECISION_BITS = 1 << 18
MAX_GAMMA_PRECISION_BITS = 1 << 12
MAX_SOLVED_DEGREE = 8
MAX_WORK = 60_000  # in steps of about one small arithmetic operation


class Unsupported(Exception):
    """Raised when the verifier cannot read or decide something. The message says what."""


class OverLimit(Unsupported):
    pass


class OutOfWork(OverLimit):
    pass


class Budget:
    def __init__(self) -> None:
        self._left = MAX_WORK

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise OutOfWork(f"more than {MAX_WORK:,} steps of work")
