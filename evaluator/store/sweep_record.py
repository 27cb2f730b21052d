"""`<name>.sweep.json` in a results folder: the cells of a sweep's last command, and the run of each."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, BaseModel, ValidationError

from evaluator.contract.sweeps import Place
from evaluator.errors import InputError
from evaluator.util.files import write_atomically


class SweepRecord(BaseModel):
    started_at: AwareDatetime
    cells: list[tuple[Place, str | None]]  # A cell that has not begun has no run.

    @classmethod
    def begin(cls, places: Iterable[Place]) -> Self:
        return cls(started_at=datetime.now(UTC), cells=[(place, None) for place in places])

    @classmethod
    def read(cls, out: Path, name: str) -> Self | None:
        if not (file := _file(out, name)).is_file():
            return None
        try:
            return cls.model_validate_json(file.read_bytes())
        except ValidationError as error:
            raise InputError(f"{file} is damaged. Run the sweep again, which reuses its runs.") from error

    def set_run(self, place: Place, run_id: str) -> None:
        self.cells[place.position] = place, run_id

    def write(self, out: Path) -> None:
        place, _ = self.cells[0]
        write_atomically(_file(out, place.name), self.model_dump_json() + "\n")


def _file(out: Path, name: str) -> Path:
    return out / f"{name}.sweep.json"
