"""Telling the encoding in which a text file was saved."""

import logging
from collections.abc import Iterable
from pathlib import Path

import chardet

from evaluator.errors import InputError

_UNICODE = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
)
_OTHERS = ("cp1252", "cp1251", "big5hkscs", "gb18030", "cp932", "cp949")

log = logging.getLogger(__name__)


def encoding_of(content: bytes, path: Path) -> str:
    """Returns the codec that decodes a file's content, or its start, and drops a byte-order mark."""
    # The detector would take UTF-8 with a stray byte for another encoding, and garble all the rest.
    sound = content.decode(errors="ignore")
    bad_bytes = len(content) - len(sound.encode())
    if bad_bytes and len(sound) - len(sound.encode("ascii", "ignore")) >= 2 * bad_bytes:
        require_utf8(content.split(b"\n"), path)
    encoding = chardet.detect(
        content,
        include_encodings=(*_UNICODE, *_OTHERS),
        max_bytes=len(content) + 1,
        compat_names=False,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    if encoding not in _UNICODE:
        log.warning("%s is not UTF-8, so it is read as %s.", path, encoding)
    return "utf-8" if encoding == "ascii" else encoding  # The rest of a large file need not be ASCII.


def require_utf8(lines: Iterable[bytes], path: Path) -> None:
    for number, line in enumerate(lines, 1):
        try:
            line.decode()
        except UnicodeError:
            raise InputError(
                f"{path}, line {number}: a byte is not UTF-8, as the rest is. Correct that line."
            ) from None
