"""What the nightly job keeps from night to night."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from evaluator.analysis.comparing.gate import GateResult
from evaluator.analysis.summary import Summary
from evaluator.errors import InputError
from evaluator.report.series import SeriesPoint
from evaluator.store.folder import RunFolder
from evaluator.store.index import RunIndex
from evaluator.util.files import write_atomically

STAMP = "%Y%m%dT%H%M%SZ"

log = logging.getLogger(__name__)


@dataclass
class NightResult:
    contract: str
    summary: Summary | None = None
    gate: GateResult | None = None
    failures: list[str] = field(default_factory=list)
    is_first: bool = False
    comparison_page: Path | None = None

    @property
    def result(self) -> str:
        return (
            "FAILED" if self.failures else "no baseline: recorded as the first" if self.is_first else "passed"
        )


class PastNight(NamedTuple):
    when: datetime
    result: str
    point: SeriesPoint | None


@dataclass(frozen=True)
class History:
    folder: Path

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    def baseline_file(self, contract: str) -> Path:
        return self.folder / "baselines" / f"{contract}.txt"

    def baseline(self, contract: str) -> Path | None:
        """Returns the run on the file's last line. Earlier lines record what was accepted when."""
        file = self.baseline_file(contract)
        if not file.exists():
            return None
        if not (words := file.read_text().split()) or not (self.runs / words[-1] / "run.json").exists():
            raise InputError(f"the baseline that {file} names is gone. Restore it, or accept another.")
        return self.runs / words[-1]

    def accept(self, contract: str, run: Path) -> None:
        file = self.baseline_file(contract)
        file.parent.mkdir(exist_ok=True)
        earlier = file.read_text() if file.exists() else ""
        write_atomically(file, f"{earlier}{datetime.now(UTC):{STAMP}} {run.name}\n")

    def nights(self) -> dict[str, list[PastNight]]:
        """Returns each contract's nights, oldest first."""
        found = defaultdict(list)
        for file in sorted(self.folder.glob("nights/*/night.json")):
            try:
                when = datetime.strptime(file.parent.name, STAMP)
                for each in json.loads(file.read_bytes()):
                    result = NightResult(
                        each["contract"], failures=each["failures"], is_first=each["is_first"]
                    ).result
                    found[each["contract"]].append(
                        PastNight(when, result, each["summary"] and SeriesPoint.of(each["summary"]))
                    )
            except (ValueError, TypeError, KeyError):
                log.warning("%s is damaged, so the trend leaves it out.", file)
        return found


def accept_runs(names: Sequence[str], kept: History) -> dict[str, Path]:
    """Makes each run, or the newest of a contract or of each cell of a sweep, its contract's baseline."""
    folders: list[RunFolder] = []
    index = RunIndex(kept.runs)
    for given in names:
        cells = [slot.entry for slot in index.sweep_slots(given)] or [index.find(given, latest=True)]
        if None in cells:
            raise InputError(f"a cell of {given} has no run from its last night. Accept the others by name.")
        folders += (entry.folder for entry in cells if entry)
    for folder in folders:
        if not folder.is_complete:
            raise InputError(f"{folder.path} is not complete. Give the folder of a run that is.")
        if not folder.path.resolve().parent.samefile(kept.runs):
            raise InputError(f"{folder.path} is not in {kept.runs}, so it would not be kept. Copy it there.")
    accepted = {folder.read_record().contract: folder.path.resolve() for folder in folders}
    for contract, run in accepted.items():
        kept.accept(contract, run)
    return accepted
