"""Opening a file that may be gzipped, within a limit on its size."""

import gzip
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import IO, cast

from evaluator.data.formats import limits
from evaluator.errors import InputError

_CHUNK = 1 << 20


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if is_gzipped(path) else path.open("rb")


def seekable(path: Path) -> Path | BytesIO:
    """Returns a file that can be read from its end, as Parquet and xlsx need. A gzipped one is unpacked into memory."""
    return BytesIO(b"".join(chunks_of(path, limits.PROBLEM_FILE_BYTES))) if is_gzipped(path) else path


def chunks_of(path: Path, most_bytes: int) -> Iterator[bytes]:
    size = 0
    with open_bytes(path) as file:
        while chunk := file.read(_CHUNK):
            size += len(chunk)
            require_size(path, size, most_bytes)
            yield chunk


def require_size(path: Path, size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise InputError(f"{path} holds more than the limit of {most_bytes / 2**30:g} GiB. Split it up.")
