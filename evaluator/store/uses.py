"""`uses.jsonl` in a run's folder: each time that a command took the stored run as its own."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ValidationError

from evaluator.errors import InputError
from evaluator.store.folder import RunFolder
from evaluator.util.files import write_atomically


class Use(BaseModel):
    at: AwareDatetime
    step: int | None


def mark_used(folder: RunFolder, step: int | None) -> None:
    """Makes a stored run the one that its name means, as if it had been made now."""
    uses = [use for use in uses_of(folder) if use.step != step]
    uses.append(Use(at=datetime.now(UTC), step=step))
    write_atomically(_file(folder), "".join(use.model_dump_json() + "\n" for use in uses))


def uses_of(folder: RunFolder) -> list[Use]:
    try:
        return list(map(Use.model_validate_json, _file(folder).read_bytes().splitlines()))
    except FileNotFoundError:
        return []
    except ValidationError as error:
        raise InputError(f"{_file(folder)} is damaged. Delete it, and run its contract again.") from error


def uses_beside_runs(out: Path) -> Iterator[tuple[str, Use]]:
    """Yields the uses that 0.3.0 stored in hidden files of the results folder, each after its run's id."""
    for file in out.glob(".*.used"):
        run_id, _, step = file.stem[1:].rpartition("@")
        with suppress(OSError, ValueError):
            yield run_id, Use(at=datetime.fromisoformat(file.read_text()), step=int(step) if step else None)


def _file(folder: RunFolder) -> Path:
    return folder.path / "uses.jsonl"
