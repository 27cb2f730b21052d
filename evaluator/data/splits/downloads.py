"""Downloading into the user's cache. pooch writes to a scratch file, and moves it in once its hash is right."""

import logging
import sys
import time
from contextlib import closing
from pathlib import Path

import pooch
import requests
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

from evaluator.errors import InputError
from evaluator.hashing import file_sha256

_TIMEOUT_SECONDS = 20
_PAUSES_SECONDS = (0.5, 2.0)  # between tries
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)

log = logging.getLogger(__name__)


def download(url: str, sha256: str, name: str, folder_variable: str) -> Path:
    cached = Path(pooch.os_cache("evaluator")) / name
    if cached.is_file() and file_sha256(cached) == sha256:
        return cached
    fault = "has been altered in the cache" if cached.exists() else "is missing"
    log.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    pauses = iter(_PAUSES_SECONDS)
    while True:
        try:
            with closing(_Bar()) as bar:
                downloader = pooch.HTTPDownloader(bar, chunk_size=1 << 16, timeout=_TIMEOUT_SECONDS)
                pooch.retrieve(url, f"sha256:{sha256}", cached.name, cached.parent, downloader=downloader)
            return cached
        except (OSError, ValueError) as error:
            cause, may_pass = _diagnose(error)
            if not may_pass or (pause := next(pauses, None)) is None:
                raise InputError(
                    f"{name} {fault}, and its download {cause}. "
                    f"Save {url} as {name} in a folder, and set {folder_variable} to that folder."
                ) from error
            log.warning("The download %s. Trying again.", cause)
            time.sleep(pause)


def _diagnose(error: OSError | ValueError) -> tuple[str, bool]:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"failed (HTTP {error.response.status_code})", error.response.status_code in _PASSING_STATUSES
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "was cut off", True
    if isinstance(error, requests.RequestException):
        return f"failed ({type(error).__name__})", isinstance(
            error, requests.ConnectionError | requests.Timeout
        )
    if isinstance(error, OSError):
        return f"could not be saved ({error.strerror})", False
    return "had the wrong SHA-256", False


class _Bar:
    """A bar on a terminal and a line for each quarter elsewhere, with the methods that pooch calls."""

    def __init__(self) -> None:
        self.total = self._done = 0
        columns = BarColumn(), DownloadColumn(), TransferSpeedColumn()
        self._progress = Progress(*columns, console=Console(stderr=True))
        self._task = self._progress.add_task("")

    def update(self, size: int) -> None:
        before, self._done = self._done, min(self._done + size, self.total or sys.maxsize)
        if sys.stderr.isatty():
            self._progress.update(self._task, total=self.total or None, completed=self._done)
            self._progress.start()
        elif self.total and 4 * before // self.total < 4 * self._done // self.total:
            log.info("  %d%% of %.1f MB", 100 * self._done // self.total, self.total / 1e6)

    def reset(self) -> None:
        """pooch starts again at the end, only to fill the bar."""

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
