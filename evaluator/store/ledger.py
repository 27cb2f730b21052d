"""The ledger of each time that a sealed set was opened in a results folder."""

import json
import logging
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluator.errors import EngineError
from evaluator.store.index import RunIndex
from evaluator.store.record import RunRecord

LEDGER = "ledger.jsonl"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SealedSet:
    name: str
    content_sha256: str
    problems: int | None  # how many of a run's problems are in it, if that is known
    openings: int


def log_opening(out: Path, record: RunRecord) -> None:
    """Enters a run on sealed problems in the ledger once, however often it is resumed."""
    if not record.sealed_sets or any(run_id == record.run_id for run_id, _ in _openings(out)):
        return
    entry: dict[str, Any] = {"time": record.created_at, "reason": record.unseal_reason}
    entry |= record.pick("run_id", "contract", "origin", "model_id", "model_revision", "checkpoint_step")
    entry |= record.hashes | record.pick("sealed_sets")
    try:
        with (out / LEDGER).open("ab+") as file:
            file.seek(max(0, file.tell() - 1))
            is_cut_off = file.read(1) not in (b"", b"\n")  # by a crash
            file.write((b"\n" if is_cut_off else b"") + json.dumps(entry).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise EngineError(
            f"cannot write to {out / LEDGER}: {error.strerror}. Fix that, and try again."
        ) from error


def sealed_sets(out: Path, record: RunRecord) -> list[SealedSet]:
    """Returns the run's sealed sets with their openings, counted from both the ledger and the runs.

    Either may have been deleted.
    """
    if not record.sealed_sets:
        return []
    runs = [record, *RunIndex(out).records]
    opened = _openings(out) | {
        (run.first_run_id, sealed["content_sha256"]) for run in runs for sealed in run.sealed_sets
    }
    openings = Counter(content for _, content in opened)
    return [SealedSet(**sealed, openings=openings[sealed["content_sha256"]]) for sealed in record.sealed_sets]


def _openings(out: Path) -> set[tuple[str, str]]:
    """Returns each run id in the ledger, with the hash of a set that it opened."""
    openings = set()
    with suppress(FileNotFoundError):
        for number, line in enumerate((out / LEDGER).read_bytes().splitlines(), start=1):
            try:
                entry = json.loads(line)
                openings |= {(entry["run_id"], sealed["content_sha256"]) for sealed in entry["sealed_sets"]}
            except (ValueError, KeyError, TypeError):
                log.warning("%s, line %d is damaged, so an opening may go uncounted.", out / LEDGER, number)
    return openings
