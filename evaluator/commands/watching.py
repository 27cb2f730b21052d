"""`evaluator run --watch`: noticing that a contract was saved, or that a checkpoint has come."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import sleep

from evaluator.contract.files import lineage
from evaluator.contract.model_pin import ADAPTER_FILES, MODEL_FILES
from evaluator.errors import InputError

_POLL_SECONDS = 0.3

Stamps = dict[Path, tuple[int, int, int]]

log = logging.getLogger(__name__)


def saved_contracts(paths: Sequence[Path], checkpoints: Path | None) -> Iterator[Path]:
    """Yields each contract, and then again whenever it or the checkpoints have changed and come to rest.

    It polls, as a network disk gives no notice of what another machine writes.
    """

    def look() -> dict[Path, Stamps]:
        patterns = (*MODEL_FILES, *ADAPTER_FILES)
        models: list[Path] = []
        with suppress(OSError):  # A trainer may remove a folder meanwhile.
            models += (
                [file for each in patterns for file in checkpoints.glob(f"*/{each}")] if checkpoints else []
            )
        shared = _stamps(models)
        return {path: _stamps(_files_of(path)) | shared for path in paths}

    done: dict[Path, Stamps] = {}
    now = look()
    while True:
        yield from (path for path in now if now[path] != done.get(path))
        done = now
        log.info("Watching %s. Ctrl-C ends.", ", ".join(map(str, [*now, *filter(None, [checkpoints])])))
        before = None
        while now == done or now != before:
            sleep(_POLL_SECONDS)
            before, now = now, look()


def _files_of(contract: Path) -> list[Path]:
    """Returns it and those that it extends, as far as they can be read."""
    files = [contract]
    with suppress(InputError):
        for file, values in lineage(contract):
            files += [file.parent / values["extends"]] if isinstance(values.get("extends"), str) else []
    return files


def _stamps(files: Sequence[Path]) -> Stamps:
    stamps = {}
    for file in files:
        with suppress(OSError):  # Some editors remove a file before they write it.
            found = file.stat()
            stamps[file] = found.st_mtime_ns, found.st_size, found.st_ino
    return stamps
