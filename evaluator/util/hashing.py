"""SHA-256 of text, files and JSON values. Stored runs depend on these never changing."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def text_sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_sha256(value: object) -> str:
    return text_sha256(json.dumps(value, sort_keys=True, separators=(",", ":")))


def texts_sha256(texts: Iterable[str]) -> str:
    """Hashes a stream of texts, each behind its length so that no boundary can move unnoticed."""
    digest = hashlib.sha256()
    for text in texts:
        encoded = text.encode()
        digest.update(b"%d:" % len(encoded))
        digest.update(encoded)
    return digest.hexdigest()
