"""Telling the encoding in which a text file was saved."""

import logging
import math
from pathlib import Path

from charset_normalizer import from_bytes

from evaluator.errors import InputError

_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]

log = logging.getLogger(__name__)


def encoding_of(content: bytes, path: Path) -> str:
    """Returns the codec that decodes a file's content, or its start, and drops a byte-order mark.

    The library ranks encodings by how noisy the text looks, and LaTeX looks like noise. So noise rules none out,
    a wide encoding needs the zero bytes that it always leaves, and sound UTF-8 is never taken for Windows-1252.
    """
    allowed = _NARROW + _WIDE if b"\0" in content else _NARROW
    matches = from_bytes(content, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False)
    if (best := matches.best()) is None:
        raise InputError(f"{path} is not UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8.")
    if best.encoding in _NARROW and any(match.encoding == "utf_8" for match in matches):
        return "utf-8-sig"
    if best.encoding == "cp1252":
        if not content.decode(errors="ignore").isascii():  # Its UTF-8 would be turned into other characters.
            line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
            raise InputError(f"{path}, line {line}: not UTF-8, unlike other text. Save it as UTF-8.")
        log.warning("%s is not UTF-8, so it is read as Windows-1252.", path)
    return best.encoding
