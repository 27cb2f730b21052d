"""Opening a text file in the encoding that it was saved in."""

import codecs
import io
import logging
import re
from pathlib import Path
from typing import TextIO

from evaluator.data.formats.compression import chunks_of, open_bytes
from evaluator.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# surrogateescape turns each byte that is not UTF-8 into one of the first.
_INVALID, _MULTIBYTE = re.compile("[\udc80-\udcff]"), re.compile("[^\x00-\x7f\udc80-\udcff]")

log = logging.getLogger(__name__)


def open_text(path: Path, most_bytes: int) -> TextIO:
    """Line ends are left as they are, which the csv module needs."""
    encoding = _encoding(path, most_bytes)
    return io.TextIOWrapper(open_bytes(path), encoding=encoding, newline="")


def _encoding(path: Path, most_bytes: int) -> str:
    with open_bytes(path) as file:
        start = file.read(4)
    declared = next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)
    if declared is None and len(start) == 4 and start.count(0) == 2:
        declared = "utf-16-be" if start[0] == 0 else "utf-16-le"

    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    line, first_invalid, has_utf8 = 1, None, False
    for chunk in chunks_of(path, most_bytes):  # to the end, which also measures a gzipped file
        if declared is None and not (text := decoder.decode(chunk)).isascii():
            has_utf8 = has_utf8 or _MULTIBYTE.search(text) is not None
            if first_invalid is None and (invalid := _INVALID.search(text)):
                first_invalid = line + text.count("\n", 0, invalid.start())
        line += chunk.count(b"\n")
    if first_invalid is None and decoder.decode(b"", final=True):
        first_invalid = line
    if first_invalid is None:
        return declared or "utf-8"
    if has_utf8:
        raise InputError(f"{path}, line {first_invalid}: not UTF-8, unlike other text. Save it as UTF-8.")
    log.warning("%s is not UTF-8 (line %d), so it is read as Windows-1252.", path, first_invalid)
    return "cp1252"
