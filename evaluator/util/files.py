"""Writing files so that a reader sees all of one or none of it."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from evaluator.errors import EngineError, InputError


@contextmanager
def atomic_path(target: Path, *, sync: bool = True) -> Iterator[Path]:
    """Yields a scratch path, which becomes `target` once it is whole and, with `sync`, on disk."""
    scratch = target.with_name(f".{target.name}.tmp")
    try:
        yield scratch
        if sync:
            sync_file(scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    with suppress(OSError):  # Not every system can open or sync a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_atomically(target: Path, text: str) -> None:
    with atomic_path(target) as scratch:
        scratch.write_bytes(text.encode())


def require_writable(folder: Path) -> None:
    """Tries a real write in the folder, or in the nearest parent that exists, and leaves nothing."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        Path(tempfile.mkdtemp(prefix=".probe-", dir=existing)).rmdir()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise EngineError(f"cannot write to {folder}: {error.strerror}. Free some space.") from error
        raise InputError(f"cannot write to {folder}: {error.strerror}. Choose another folder.") from error


def require_new(target: Path) -> None:
    if os.path.lexists(target):
        raise InputError(f"{target} exists, and is not overwritten. Remove it, or give another name.")
    require_writable(target.parent)


@contextmanager
def new_file(target: Path) -> Iterator[IO[bytes]]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(target) as scratch, scratch.open("wb") as file:
        yield file


@contextmanager
def temporary_log(command: str) -> Iterator[Path]:
    """Yields the path of an engine's log. It is kept only after a failure, whose message points to it."""
    folder = Path(tempfile.mkdtemp(prefix=f"evaluator-{command}-"))
    try:
        yield folder / "engine.log"
    except KeyboardInterrupt:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)
