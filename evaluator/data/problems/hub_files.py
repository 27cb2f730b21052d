"""A problem file on the Hugging Face hub."""

import re
from pathlib import Path

from evaluator.errors import InputError, first_line

_ADDRESS = re.compile(r"hf://datasets/(?P<repo>[\w.-]+/[\w.-]+)@(?P<commit>[0-9a-fA-F]{40})/(?P<path>.+)")


def hub_file(address: str) -> Path:
    """Returns the file in the hub's cache. Once it is there, no network is needed."""
    if (parts := _ADDRESS.fullmatch(address)) is None:
        raise InputError(
            f"data.file is {address}. Write hf://datasets/OWNER/NAME@COMMIT/PATH, with a full commit hash: "
            "a branch could change under a run."
        )
    from huggingface_hub import hf_hub_download

    try:
        return Path(
            hf_hub_download(
                parts["repo"], parts["path"], repo_type="dataset", revision=parts["commit"].lower()
            )
        )
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        raise InputError(
            f"cannot download {address} ({first_line(error)}). Check the address and the network; "
            "a gated data set needs HF_TOKEN."
        ) from error
