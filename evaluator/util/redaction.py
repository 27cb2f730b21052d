"""Taking secrets out of what a user may paste into a public bug report."""

import os
import re
from pathlib import Path
from typing import Any

_SECRET_NAME = re.compile(r"TOKEN|KEY|SECRET|PASSW|CREDENTIAL|AUTH", re.IGNORECASE)
_SHORTEST_SECRET = 6  # A shorter value is a setting, as in TOKENIZERS_PARALLELISM=false.
# An address's user and password, its query, and a token of the hub, which may be in a file.
_SECRET_TEXT = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=\w\?)[\w-]+=[^\s'\")]+|\bhf_[A-Za-z0-9]{20,}")


def redacted(value: Any) -> Any:
    """Returns a JSON value with secrets as *** and the home folder as ~, in every text."""
    if isinstance(value, dict):
        return {key: redacted(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(redacted, value))
    return (
        without_secrets(value).replace(f"{Path.home()}{os.sep}", f"~{os.sep}")
        if isinstance(value, str)
        else value
    )


def without_secrets(text: str) -> str:
    for name, secret in os.environ.items():
        if _SECRET_NAME.search(name) and len(secret.strip()) >= _SHORTEST_SECRET:
            text = text.replace(secret.strip(), "***")
    return _SECRET_TEXT.sub("***", text)
