"""Finding a source file, in $EVALUATOR_DATA_DIR, the cache or on the web, and checking its hash."""

import logging
import os
from pathlib import Path

from pydantic import BaseModel, Field

from evaluator.errors import InputError
from evaluator.hashing import file_sha256

DATA_DIR = "EVALUATOR_DATA_DIR"
_DOWNLOAD_TIMEOUT_SECONDS = 20

log = logging.getLogger(__name__)


class Source(BaseModel, frozen=True):
    file: str = Field(pattern=r"^\w[\w.-]*$")
    url: str = Field(pattern=r"^https?://")
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")


def fetch(source: Source) -> Path:
    if folder := os.environ.get(DATA_DIR):
        path = Path(folder).expanduser() / source.file
        if not path.parent.is_dir():
            raise InputError(f"{DATA_DIR} is {folder}, which is not a folder. Correct it, or unset it.")
        if path.is_file():
            if file_sha256(path) != source.sha256:
                raise InputError(
                    f"{path} has been altered: its SHA-256 should be {source.sha256}. "
                    f"Replace it with {source.url}"
                )
            return path
    return _fetch_into_cache(source)


def _fetch_into_cache(source: Source) -> Path:
    import pooch

    cached = Path(pooch.os_cache("evaluator")) / source.file
    if cached.is_file() and file_sha256(cached) == source.sha256:
        return cached
    fault = "has been altered in the cache" if cached.exists() else "is missing"
    log.info("Downloading %s", source.url)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(
            source.url,
            known_hash=f"sha256:{source.sha256}",
            fname=cached.name,
            path=cached.parent,
            downloader=pooch.HTTPDownloader(timeout=_DOWNLOAD_TIMEOUT_SECONDS, chunk_size=1 << 16),
        )
    except (OSError, ValueError) as error:
        cause = f"failed ({type(error).__name__})" if isinstance(error, OSError) else "had the wrong SHA-256"
        raise InputError(
            f"{source.file} {fault}, and its download {cause}. "
            f"Save {source.url} as {source.file} in a folder, and set {DATA_DIR} to that folder."
        ) from error
    return cached
