"""Telling the encoding in which a text file was saved."""

import logging
from pathlib import Path

from charset_normalizer import from_bytes

from evaluator.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]

log = logging.getLogger(__name__)


def encoding_of(content: bytes, path: Path) -> str:
    """Returns the codec that decodes a file's content, or its start, and drops a byte-order mark."""
    # LaTeX looks like noise to the library, which at its default threshold would reject it.
    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    if match is None:
        raise InputError(f"{path} is not UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8.")
    if match.encoding == "cp1252":
        log.warning("%s is not UTF-8, so it is read as Windows-1252.", path)
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding
