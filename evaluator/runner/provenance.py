"""Facts that a run records although they cannot change an output."""

import platform
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from evaluator.scoring.version import SCORING_VERSION
from evaluator.util.installed import installed_versions


def provenance() -> dict[str, Any]:
    return {
        "scoring_version": SCORING_VERSION,
        "versions": installed_versions("polars", "pyarrow", "python-flint"),
        "host": platform.node(),
        "git_commit": _git_commit(),
    }


@cache
def _git_commit() -> str | None:
    """Returns the commit of the working folder, which is where a user keeps their contracts."""
    try:
        result = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=Path.cwd(), capture_output=True, text=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return result.stdout.strip()
