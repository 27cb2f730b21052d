"""What the nightly job keeps from night to night."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evaluator.commands.nightly.steps import StepFailed
from evaluator.errors import InputError
from evaluator.files import write_atomically
from evaluator.store.folder import RunFolder
from evaluator.store.lookup import find_run, find_runs

STAMP = "%Y%m%dT%H%M%SZ"

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    contract: str
    summary: dict[str, Any] | None = None
    gate: dict[str, Any] | None = None
    failures: list[str] = field(default_factory=list)
    is_first: bool = False

    @property
    def result(self) -> str:
        return (
            "FAILED" if self.failures else "no baseline: recorded as the first" if self.is_first else "passed"
        )


@dataclass(frozen=True)
class History:
    folder: Path

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    def baseline_file(self, contract: str) -> Path:
        return self.folder / "baselines" / f"{contract}.txt"

    def baseline(self, contract: str) -> Path | None:
        """The last line: the earlier ones are the record of what was accepted when."""
        file = self.baseline_file(contract)
        if not file.exists():
            return None
        if not (words := file.read_text().split()) or not (self.runs / words[-1] / "run.json").exists():
            raise StepFailed(f"the baseline that {file} names is gone. Restore it, or accept another.")
        return self.runs / words[-1]

    def accept(self, contract: str, run: Path) -> None:
        file = self.baseline_file(contract)
        file.parent.mkdir(exist_ok=True)
        earlier = file.read_text() if file.exists() else ""
        write_atomically(file, f"{earlier}{datetime.now(UTC):{STAMP}} {run.name}\n")

    def nights(self) -> list[tuple[datetime, Outcome]]:
        found = []
        for file in sorted(self.folder.glob("nights/*/night.json")):
            try:
                when = datetime.strptime(file.parent.name, STAMP)
                found += [(when, Outcome(**outcome)) for outcome in json.loads(file.read_bytes())]
            except (ValueError, TypeError):
                log.warning("%s is damaged, so the trend leaves it out.", file)
        return found


def accept_runs(names: Sequence[str], kept: History) -> dict[str, Path]:
    """Makes each run, or the newest of a contract or of each cell of a sweep, its contract's baseline."""
    folders: list[RunFolder] = []
    for given in names:
        cells = [folder.read_record().contract for folder in find_runs([given], kept.runs)]
        is_sweep = all(cell.startswith(f"{given}.") for cell in cells)
        folders += (find_run(name, kept.runs, latest=True) for name in (cells if is_sweep else [given]))
    for folder in folders:
        if not folder.is_complete:
            raise InputError(f"{folder.path} is not complete. Give the folder of a run that is.")
        if not folder.path.resolve().parent.samefile(kept.runs):
            raise InputError(f"{folder.path} is not in {kept.runs}, so it would not be kept. Copy it there.")
    accepted = {folder.read_record().contract: folder.path.resolve() for folder in folders}
    for contract, run in accepted.items():
        kept.accept(contract, run)
    return accepted
