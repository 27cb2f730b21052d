"""The failures that a user can act on. Each message names the cause and the remedy."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

NEEDS_REUSE = "A server's stored outputs are kept only with --reuse."  # a note on an interruption


class EvaluatorError(Exception):
    exit_status = 3


class InputError(EvaluatorError):
    """A contract, flag or data file is wrong."""

    exit_status = 2


class MissingSource(InputError):
    """The source file of a split is not on this machine, and cannot be downloaded."""


class EngineError(EvaluatorError):
    """The engine or the machine failed: a download, a library, memory, the disk."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    matches = get_close_matches(word.lower(), list(known), n=1, cutoff=0.6)
    return matches[0] if matches else None


def first_line(error: BaseException) -> str:
    """Returns another library's error, short enough to quote."""
    lines = str(error).strip().splitlines()
    return shorten(lines[0].rstrip(". "), 240) if lines else type(error).__name__


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def listed(items: Sequence[str], separator: str = ", ", most: int = 5) -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join([*(shorten(item, 120) for item in items[:most]), *more])
