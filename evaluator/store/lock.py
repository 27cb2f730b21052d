"""One writer for each run. The system drops the lock when its process dies, however it dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evaluator.errors import InputError


@contextmanager
def claimed(out: Path, name: str, identity: str) -> Iterator[None]:
    """Locks a run by its name and hashes, as its folder may not exist yet."""
    path = out / f".{name}-{identity[:16]}.lock"
    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another process is already running {name} with these rules in {out}. "
            "Wait for it to end, or pass another --out."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows will not remove an open file.
            path.unlink()  # While it is held: filelock tries again if it locked a removed file.
        lock.release()
        with suppress(OSError):  # A refused run leaves nothing behind.
            for folder in made:
                folder.rmdir()
