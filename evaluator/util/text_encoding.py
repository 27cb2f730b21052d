"""Telling the encoding in which a text file was saved."""

import logging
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
