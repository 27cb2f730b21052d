"""Finding the run that a user means."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from evaluator.errors import InputError, listed, nearest
from evaluator.store.folder import RunFolder, readable_runs
from evaluator.store.record import RunRecord

_STAMP = r"-[0-9]{8}T[0-9]{6}Z-[0-9a-f]+"

Runs = Sequence[tuple[RunFolder, RunRecord]]

log = logging.getLogger(__name__)


def find_run(given: str, out: Path, *, allow_partial: bool = False, latest: bool = False) -> RunFolder:
    """A run's folder, or a contract's name for its newest complete run.

    With `latest` it is the run with the newest outputs, complete or not: a rescore makes no run newer.
    """
    allow_partial = allow_partial or latest
    folder = _as_folder(given, out) or _newest(given, out, readable_runs(out), allow_partial, latest)
    folder.read_record()
    if not folder.is_complete and not allow_partial:
        raise InputError(f"{folder.path} is not complete. Run its contract again to finish it.")
    return folder


def find_runs(names: Sequence[str], out: Path) -> list[RunFolder]:
    """As `find_run` with partial runs, where a sweep's name also stands for the runs of its cells."""
    runs, found = readable_runs(out), []
    known = {record.contract: record for _, record in runs}
    for given in names:
        cells = sorted(
            (r for r in known.values() if _is_cell(r, given)),
            key=lambda r: (r.sweep or {}).get("position", 0),
        )
        if folder := _as_folder(given, out):
            found.append(folder)
        elif cells and (given not in known or any(cell.sweep for cell in cells)):
            found += (_newest(cell.contract, out, runs, True, False, is_cell=True) for cell in cells)
        else:
            found.append(_newest(given, out, runs, True, False))
    return list(dict.fromkeys(found))


def unfinished_run(name: str, out: Path) -> RunFolder | None:
    """Returns a contract's newest run that is not complete."""
    named = [folder for folder, record in readable_runs(out) if record.contract == name]
    return next((folder for folder in reversed(named) if not folder.is_complete), None)


def _is_cell(record: RunRecord, sweep: str) -> bool:
    """Runs that were named by hand, as `maths.base.aime24`, count too."""
    return record.sweep["name"] == sweep if record.sweep else record.contract.startswith(f"{sweep}.")


def _as_folder(given: str, out: Path) -> RunFolder | None:
    folders = (RunFolder(path) for path in (Path(given), out / given))
    return next((folder for folder in folders if folder.record_file.is_file() or folder.is_complete), None)


def warn_of_namesakes(runs: Runs, record: RunRecord) -> None:
    """Two files of one name, from two models, give runs with the same name and hashes."""
    source = record.source_file or {}
    others = {
        other.source_file["path"]
        for _, other in runs
        if other.contract == record.contract
        and other.source_file
        and other.source_file["sha256"] != source.get("sha256")
    }
    if source and others:
        log.warning(
            "The name %s now stands for %s, and other runs have it too, from %s. "
            "Give each its own with `score --name`, or give a run's folder.",
            *(
                record.contract,
                source["path"],
                listed(
                    [
                        "an earlier version of it" if path == source["path"] else path
                        for path in sorted(others)
                    ]
                ),
            ),
        )


def _newest(
    name: str, out: Path, runs: Runs, allow_partial: bool, latest: bool, *, is_cell: bool = False
) -> RunFolder:
    named = [(folder, record) for folder, record in runs if record.contract == name]
    # An older run must not stand in for a newer one that cannot be read.
    newest = max(
        (
            path.name
            for path in (out.iterdir() if out.is_dir() else ())
            if re.fullmatch(re.escape(name) + _STAMP, path.name)
        ),
        default="",
    )
    if newest > max((folder.path.name for folder, _ in named), default=""):
        RunFolder(out / newest).read_record()
    if not named:
        guess = nearest(name, {record.contract for _, record in runs})
        remedy = f"Did you mean {guess}?" if guess else "Check the name, and that this is the folder."
        if any(_is_cell(record, name) for _, record in runs):
            raise InputError(
                f"{name} is a sweep. Give one of its runs, or see them all with `evaluator table {name}`."
            )
        raise InputError(f"{name} is neither a run's folder nor the name of a run in {out}. {remedy}")
    if latest:
        started = {record.run_id: record.created_at for _, record in runs}
        named.sort(key=lambda run: started.get(run[1].first_run_id, ""))
    complete = [(folder, record) for folder, record in named if folder.is_complete]
    folder, record = (named if latest else complete or named)[-1]
    if not named[-1][0].is_complete and named[-1][1].hashes != record.hashes:
        if is_cell:  # A table must not mix a sweep's old rules with its new ones.
            return named[-1][0]
        log.warning("A newer run named %s has other hashes, and is passed over as it is not complete.", name)
    if not is_cell and (complete or allow_partial):
        log.info("%s is %s", name, folder.path)
    if others := sum(other.hashes != record.hashes for _, other in complete):
        log.warning("%d other runs named %s have other hashes. Give a folder to choose one.", others, name)
    warn_of_namesakes(runs, record)
    return folder
