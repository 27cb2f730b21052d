"""The record of each time that a sealed set was opened in a results folder."""

import json
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from evaluator.errors import EngineError
from evaluator.store.folder import HASHES, readable_runs

LEDGER = "ledger.jsonl"
_KEPT = (
    "run_id",
    "contract",
    "origin",
    "model_id",
    "model_revision",
    "checkpoint_step",
    *HASHES,
    "sealed_sets",
)

log = logging.getLogger(__name__)


def log_opening(out: Path, record: Mapping[str, Any]) -> None:
    """Once for each run, however often it is resumed."""
    if not record.get("sealed_sets") or any(entry["run_id"] == record["run_id"] for entry in _entries(out)):
        return
    entry = {"time": record["created_at"], "reason": record["unseal_reason"]}
    entry |= {key: record.get(key) for key in _KEPT}
    try:
        with (out / LEDGER).open("ab+") as file:
            file.seek(max(0, file.tell() - 1))
            is_cut_off = file.read(1) not in (b"", b"\n")  # by a crash
            file.write(b"\n" * is_cut_off + json.dumps(entry).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise EngineError(
            f"cannot write to {out / LEDGER}: {error.strerror}. Mend that, and try again."
        ) from error


def sealed_sets(out: Path, record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The run's sealed sets, each with its openings. The ledger outlives a run, and a run the ledger."""
    if not record.get("sealed_sets"):
        return []
    runs = [each for _, each in readable_runs(out)]
    opened = {
        (each.get("original_run_id") or each["run_id"], sealed["content_sha256"])
        for each in (*_entries(out), *runs, record)
        for sealed in each.get("sealed_sets") or ()
    }
    return [
        sealed | {"openings": sum(content == sealed["content_sha256"] for _, content in opened)}
        for sealed in record["sealed_sets"]
    ]


def _entries(out: Path) -> list[dict[str, Any]]:
    entries = []
    with suppress(FileNotFoundError):
        for number, line in enumerate((out / LEDGER).read_bytes().splitlines(), start=1):
            try:
                entry = json.loads(line)
                sets = [{"content_sha256": sealed["content_sha256"]} for sealed in entry["sealed_sets"]]
                entries.append({"run_id": entry["run_id"], "sealed_sets": sets})
            except (ValueError, KeyError, TypeError):
                log.warning("%s, line %d is damaged, so an opening may go uncounted.", out / LEDGER, number)
    return entries
