"""Opening a text file in the encoding that it was saved in."""

import codecs
import gzip
import io
import logging
from pathlib import Path
from typing import IO, TextIO, cast

from evaluator.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)

log = logging.getLogger(__name__)


def open_text(path: Path) -> TextIO:
    """Line ends are left as they are, which the csv module needs."""
    return io.TextIOWrapper(_open_bytes(path), encoding=_encoding(path), newline="")


def _open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _encoding(path: Path) -> str:
    with _open_bytes(path) as file:
        start = file.read(4)
        for mark, encoding in _MARKS:
            if start.startswith(mark):
                return encoding
        if len(start) == 4 and start.count(0) == 2:
            return "utf-16-be" if start[0] == 0 else "utf-16-le"
        file.seek(0)
        first_invalid, has_utf8 = None, False
        for number, line in enumerate(file, start=1):
            if not line.isascii():
                try:
                    line.decode()
                    has_utf8 = True
                except UnicodeDecodeError:
                    first_invalid = first_invalid or number
    if first_invalid is None:
        return "utf-8"
    if has_utf8:
        raise InputError(f"{path}, line {first_invalid}: not UTF-8, unlike other lines. Save it as UTF-8.")
    log.warning("%s is not UTF-8 (line %d), so it is read as Windows-1252.", path, first_invalid)
    return "cp1252"
