"""The index of a results folder. It alone decides which run a name means."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from evaluator.contract.sweeps import Place
from evaluator.errors import InputError, listed, nearest
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord
from evaluator.store.sweep_record import SweepRecord
from evaluator.store.uses import uses_beside_runs, uses_of

_FOLDER_NAME = re.compile(r"(.+)-([0-9]{8}T[0-9]{6}Z)-[0-9a-f]+")
_SUFFIX = re.compile(r"[0-9a-f]{6}")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """A run, as a command made it or took it again. `record` is None if run.json cannot be read."""

    folder: RunFolder
    name: str
    step: int | None
    used_at: datetime
    record: RunRecord | None

    @classmethod
    def of(cls, folder: RunFolder) -> "Entry":
        try:
            record = folder.parse_record()
            created_at = datetime.fromisoformat(record.created_at)
            return cls(folder, record.contract, record.checkpoint_step, created_at, record)
        except (InputError, ValueError):
            named = _FOLDER_NAME.fullmatch(folder.path.name)
            name, stamp = named.groups() if named else (folder.path.name, "99990101T000000Z")
            return cls(folder, name, None, datetime.fromisoformat(stamp), None)

    @property
    def run_id(self) -> str:
        return self.record.run_id if self.record else self.folder.path.name

    @property
    def is_unfinished(self) -> bool:
        """Whether the run was begun and not completed."""
        # A damaged run is not unfinished, so that no older run stands in for it.
        is_lost = self.record is None or (self.record.status == "complete" and not self.folder.parts.exists())
        return not (is_lost or self.folder.is_complete)


class Slot(NamedTuple):
    """A run for a table, and its place if it is of a sweep. A run that should be there may be missing."""

    entry: Entry | None
    place: Place | None

    @classmethod
    def of(cls, entry: Entry) -> "Slot":
        stored = entry.record and entry.record.sweep
        return cls(entry, Place.of(stored)._replace(step=entry.step) if stored else None)


class RunIndex:
    def __init__(self, out: Path) -> None:
        self.out = out

    @cached_property
    def runs(self) -> list[Entry]:
        """Each run once, oldest first, damaged ones included."""
        folders = (
            folder
            for folder in map(RunFolder, sorted(self.out.glob("[!.]*")))
            if any(path.exists() for path in (folder.record_file, folder.answers_file, folder.parts))
        )
        return sorted(map(Entry.of, folders), key=lambda entry: entry.used_at)

    @property
    def records(self) -> list[RunRecord]:
        return [entry.record for entry in self.runs if entry.record]

    def named(self, name: str) -> list[Entry]:
        """Returns the runs of a contract, the last used last. A run that was taken again is there again."""
        return [entry for entry in self.uses if entry.name == name]

    def find(self, given: str, *, allow_partial: bool = False, latest: bool = False) -> Entry:
        """Takes a run's folder or its suffix, or `NAME` or `NAME@STEP` for the whole run last made or taken.

        With `latest`, a name means the run with the newest outputs, complete or not. A rescore makes none newer.
        """
        entry = self.at(given) or self._last(given, allow_partial, latest)
        entry.folder.read_record()
        if entry.is_unfinished and not (allow_partial or latest):
            raise InputError(f"{entry.folder.path} is not complete. Run its contract again to finish it.")
        return entry

    def sweep_slots(self, given: str) -> list[Slot]:
        """Returns the runs of a sweep's last command, or of one of its rows or cells. It is empty for any other name.

        A row may go without its sweep's name, as a table prints it, if no run and no other sweep has that name.
        """
        name, has_step, step = given.partition("@")
        if self.at(given):
            return []
        slots = self._of_sweep(name)
        if not self.named(name) and not any(slot.place for slot in slots):
            parts = {sweep: self._part_of_sweep(sweep, name) for sweep in self._sweep_names}
            found = [each for each in parts.values() if each]
            slots = found[0] if len(found) == 1 else slots
        if has_step:
            return [
                slot
                for slot in slots
                if str(slot.place.step if slot.place else slot.entry and slot.entry.step) == step
            ]
        return slots

    def steps_of(self, name: str) -> dict[int, Entry]:
        """Returns a name's last run at each step, in order of step. A finished run is preferred to a later one."""
        entries = sorted(self.named(name), key=lambda entry: not entry.is_unfinished)
        return dict(sorted({entry.step: entry for entry in entries if entry.step is not None}.items()))

    @cached_property
    def _sweep_names(self) -> set[str]:
        return {record.sweep["name"] for record in self.records if record.sweep}

    def _part_of_sweep(self, sweep: str, name: str) -> list[Slot]:
        wanted = {name, f"{sweep}.{name}"}
        return [slot for slot in self._of_sweep(sweep) if slot.place and wanted & slot.place.names]

    def _of_sweep(self, sweep: str) -> list[Slot]:
        plain = self.named(sweep)
        if recorded := SweepRecord.read(self.out, sweep):
            if plain and plain[-1].used_at > recorded.started_at:
                return []
            entries = [(self._rescored(run), place) for place, run in recorded.cells]
            return [Slot(entry and replace(entry, step=place.step), place) for entry, place in entries]
        # Otherwise the runs' own records and names tell, also of runs that were named by hand, as maths.base.aime24.
        last = {(entry.name, entry.step): entry for entry in self.uses if _is_cell(entry, sweep)}
        slots = sorted(map(Slot.of, last.values()), key=lambda slot: slot.place.position if slot.place else 0)
        return slots if not plain or any(slot.place for slot in slots) else []

    def warn_duplicate_run_name(self, record: RunRecord) -> None:
        """Warns if other runs of this name were imported from other files."""
        if (source := record.source_file) is None:
            return
        others = {
            "an earlier version of it" if file["path"] == source["path"] else file["path"]
            for other in self.records
            if (other.contract, other.checkpoint_step) == (record.contract, record.checkpoint_step)
            and (file := other.source_file)
            and file["sha256"] != source["sha256"]
        }
        if others:
            log.warning(
                "The name %s now stands for %s, and other runs have it too, from %s. "
                "Give each its own with `score --name`, or give a run's folder.",
                *(record.contract, source["path"], listed(sorted(others))),
            )

    @cached_property
    def uses(self) -> list[Entry]:
        """Each time that a command made a run or took it again, oldest first."""
        return sorted([*self.runs, *self._taken_again()], key=lambda entry: entry.used_at)

    def last_review(self, name: str) -> RunFolder | None:
        """Returns the newest run that has a name's corrected verdicts, or that ended them."""
        for entry in reversed(self.runs):
            record = entry.record
            if (
                record
                and entry.name == name
                and entry.folder.is_complete
                and (record.verdicts or record.ends_verdicts)
            ):
                return entry.folder
        return None

    def _taken_again(self) -> Iterator[Entry]:
        uses = [(entry, use) for entry in self.runs for use in uses_of(entry.folder)]
        uses += [
            (entry, use) for run_id, use in uses_beside_runs(self.out) if (entry := self._with_id(run_id))
        ]
        return (replace(entry, step=use.step, used_at=use.at) for entry, use in uses)

    def _with_id(self, run_id: str | None) -> Entry | None:
        """Finds a run whatever its folder is named. Of copies, a complete one counts."""
        found = [entry for entry in self.runs if entry.run_id == run_id]
        return min(found, key=lambda entry: entry.is_unfinished, default=None)

    def at(self, given: str) -> Entry | None:
        """Returns the run that a folder or a suffix names."""
        folders = (RunFolder(path) for path in (Path(given), self.out / given))
        found = [Entry.of(each) for each in folders if each.record_file.is_file() or each.is_complete][:1]
        if not found and _SUFFIX.fullmatch(given) and not self.named(given):
            found = [entry for entry in self.runs if entry.folder.path.name.endswith(f"-{given}")]
        if len(found) > 1:
            raise InputError(
                f"{listed([each.folder.path.name for each in found])} all end in {given}. Give one."
            )
        return next(iter(found), None)

    def _rescored(self, run: str | None) -> Entry | None:
        """Returns a sweep's run, or a later rescore or extension of it under the same name."""
        entry = self._with_id(run)
        if entry is None or entry.record is None:
            return entry
        outputs = {entry.record.first_run_id}
        run_ids = {entry.record.run_id}
        for each in self.named(entry.name):
            record = each.record
            if record and (
                record.first_run_id in outputs or (record.extended_from in run_ids and not each.is_unfinished)
            ):
                outputs.add(record.first_run_id)
                run_ids.add(record.run_id)
                entry = each
        return entry

    def _ancestors(self, record: RunRecord) -> set[str]:
        """Returns the ids of the runs that a run was extended or rescored from."""
        records = {each.run_id: each for each in self.records}
        found = set[str]()
        while (parent := records.get(record.source_run_id or "")) and parent.run_id not in found:
            found.add((record := parent).run_id)
        return found

    def _last(self, given: str, allow_partial: bool, latest: bool) -> Entry:
        named = self._matching(given)
        named = [entry for entry in named if not any(_is_whole_of(entry, other) for other in named)]
        if latest:
            made = {entry.run_id: entry.used_at for entry in named}
            named.sort(
                key=lambda entry: made.get(entry.record.first_run_id if entry.record else "", entry.used_at)
            )
        finished = [entry for entry in named if not entry.is_unfinished]
        entry = (named if latest else finished or named)[-1]
        record = entry.folder.read_record()
        if named[-1].is_unfinished and (newest := named[-1].record) and newest.hashes != record.hashes:
            log.warning(
                "A newer run named %s has other hashes, and is passed over as it is not complete.", given
            )
        if finished or allow_partial or latest:
            log.info("%s is %s", given, entry.folder.path)
        ancestors = self._ancestors(record)
        if others := {
            each.folder: each.step
            for each in finished
            if each.record and each.record.hashes != record.hashes and each.record.run_id not in ancestors
        }:
            choice = f"{entry.name}@STEP or a folder" if set(others.values()) != {entry.step} else "a folder"
            log.warning(
                "%d other runs named %s have other hashes. Give %s to choose one.", len(others), given, choice
            )
        self.warn_duplicate_run_name(record)
        return entry

    def _matching(self, given: str) -> list[Entry]:
        name, has_step, step = given.partition("@")
        if not (named := self.named(name)):
            if self.sweep_slots(name):
                raise InputError(
                    f"{name} is a sweep, or a part of one, and this takes one run. Give one that `evaluator runs` "
                    f"lists, or see them all with `evaluator table {name}`."
                )
            if "," in name:
                raise InputError(
                    f"{given} is a group of seeds, which only `compare` and `table` take. Give one run."
                )
            guess = nearest(name, {entry.name for entry in self.runs})
            remedy = f"Did you mean {guess}?" if guess else "Check the name, and that this is the folder."
            raise InputError(
                f"{given} is neither a run's folder nor the name of a run in {self.out}. {remedy}"
            )
        if not has_step:
            return named
        if at_step := [entry for entry in named if entry.step is not None and str(entry.step) == step]:
            return at_step
        steps = sorted({entry.step for entry in named if entry.step is not None})
        remedy = (
            f"Its steps are: {listed(list(map(str, steps)), most=20)}." if steps else "It has no checkpoints."
        )
        raise InputError(f"{name} has no run at step {step!r}. {remedy}")


def _is_whole_of(stopped: Entry, other: Entry) -> bool:
    """Returns whether the other run is a run that a race stopped, with the rest of its problems."""
    record = stopped.record
    return bool(
        record
        and record.raced
        and record.is_stopped
        and other.record
        and other.record.data_hash in record.raced.data_hashes
        and other.step == stopped.step
        and other.folder.is_complete
        and _have_same_rules(stopped, other)
        and _has_outputs_of(other.folder, stopped.folder)
    )


def _has_outputs_of(whole: RunFolder, part: RunFolder) -> bool:
    """Returns whether one run has all the outputs of another."""
    # Nothing pins a server's weights, so equal rules do not make equal outputs.
    columns = ["row_id", "sample", "call_index", "output"]
    with suppress(InputError), part.reading():
        others = part.scan().select(columns).join(whole.scan().select(columns), on=columns, how="anti")
        return others.head(1).collect().is_empty()
    return False


def _have_same_rules(*entries: Entry) -> bool:
    """Returns whether runs were made and scored under the same rules."""
    # Corrected verdicts do not count as rules, though they are in the scoring hash.
    with suppress(InputError):
        first, second = (
            (
                each.folder.parse_record().pick("generation_hash", "strategy"),
                each.folder.read_contract()["scoring"],
            )
            for each in entries
        )
        return first == second
    return False


def _is_cell(entry: Entry, sweep: str) -> bool:
    place = Slot.of(entry).place
    return place.name == sweep if place else entry.name.startswith(f"{sweep}.")
