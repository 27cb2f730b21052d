"""Downloading into the user's cache. pooch writes to a scratch file, and moves it in once its hash is right."""

import logging
import sys
from pathlib import Path

import pooch
import requests

from evaluator.errors import MissingSource
from evaluator.util.hashing import file_sha256

_TIMEOUT_SECONDS = 20
_RETRIES = 2

log = logging.getLogger(__name__)


def download(url: str, sha256: str, name: str, folder_variable: str) -> Path:
    cached = Path(pooch.os_cache("evaluator")) / name
    if cached.is_file() and file_sha256(cached) == sha256:
        return cached
    fault = "has been altered in the cache" if cached.exists() else "is missing"
    log.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    cache = pooch.Pooch(cached.parent, "", {name: f"sha256:{sha256}"}, {name: url}, retry_if_failed=_RETRIES)
    try:
        cache.fetch(
            name, downloader=pooch.HTTPDownloader(sys.stderr.isatty(), 1 << 16, timeout=_TIMEOUT_SECONDS)
        )
    except (OSError, ValueError) as error:
        raise MissingSource(
            f"{name} {fault}, and its download {_cause(error)}. "
            f"Save {url} as {name} in a folder, and set {folder_variable} to that folder."
        ) from error
    return cached


def _cause(error: OSError | ValueError) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"failed (HTTP {error.response.status_code})"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "was cut off"
    if isinstance(error, requests.RequestException):
        return f"failed ({type(error).__name__})"
    if isinstance(error, OSError):
        return f"could not be saved ({error.strerror or error})"
    return "had the wrong SHA-256"
