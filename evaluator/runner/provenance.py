"""Creating a run, with the facts that it records although they cannot change an output."""

import platform
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from evaluator.contract.document import to_toml
from evaluator.contract.schema import ScoringContract
from evaluator.scoring.judging.corrections import Corrections
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.record import RunRecord
from evaluator.store.writer import RunWriter
from evaluator.util.installed import installed_versions


def create_run(
    out: Path,
    contract: ScoringContract,
    row_ids: Sequence[str],
    corrections: Corrections,
    keys: Mapping[str, Any],
) -> RunWriter:
    """Creates the folder of a new run, generated or imported. `keys` are those of its run.json."""
    record = RunRecord.begin(contract.name, **provenance(), **keys)
    return RunWriter.create(out, row_ids, to_toml(contract, out / record.run_id), record, corrections)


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
