"""A problem's text, less what only changes how it looks. Manifests store hashes of this, so it may never change."""

import re
import unicodedata

from evaluator.hashing import text_sha256

_TYPESETTING = re.compile(r"\\(?:(?:left|right|displaystyle|q?quad|[bB]igg?[lr]?)(?![a-zA-Z])|[!,;: \[\]()])")
_STYLED = re.compile(r"\\[dt](?=frac|binom)")
_HASH_LENGTH = 16


def normalise(text: str) -> str:
    """Drops case, spacing, sizing and maths delimiters."""
    text = "".join(_TYPESETTING.sub("", unicodedata.normalize("NFKC", text)).split())
    return _STYLED.sub(r"\\", text.replace("$", "").replace("~", "")).casefold()


def normalised_hash(text: str) -> str:
    return text_sha256(normalise(text))[:_HASH_LENGTH]
