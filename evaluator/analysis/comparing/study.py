"""A study: cells by row and column, which a table, a comparison, the figures and the page all read."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from evaluator.analysis.cells import Cell, Contender
from evaluator.analysis.comparing.places import Position, positions_of
from evaluator.analysis.stored_run import StoredRun
from evaluator.store.folder import RunFolder
from evaluator.store.grouping import CellSlots
from evaluator.store.index import Slot

Status = Literal["complete", "partial", "missing", "damaged"]
Key = tuple[str, str]  # a row and a column


@dataclass(frozen=True)
class Opened:
    """A cell as it is stored. If one of its runs is not whole, `status` and `folder` are that run's."""

    source: CellSlots
    cell: Cell | None  # of its whole runs, or else of a partial one
    status: Status = "complete"
    folder: RunFolder | None = None

    @classmethod
    def of(cls, source: CellSlots) -> Self:
        runs = list(map(_open, source.slots))
        whole = {index: run for index, run in enumerate(runs) if run and not run.is_partial}
        cell = Cell.of(list(whole.values()), [source.slots[at].place for at in whole]) if whole else None
        for slot, run in zip(source.slots, runs, strict=True):
            if slot.entry is None:
                return cls(source, cell, "missing")
            if run is None:
                return cls(source, cell, "damaged", slot.entry.folder)
            if run.is_partial:
                return cls(source, cell or Cell.of([run]), "partial", run.folder)
        return cls(source, cell)


@dataclass(frozen=True)
class Study:
    cells: Mapping[Key, Opened]
    positions: Mapping[str, Position]  # by row, for its recipe and its step
    columns: list[str]

    @classmethod
    def of(cls, sources: Sequence[CellSlots], *, common: bool = False) -> Self:
        """Opens and places the cells. One that is given twice, or was copied, counts once."""
        distinct = {frozenset(map(_identity, source.slots)): source for source in sources}
        opened = list(map(Opened.of, distinct.values()))
        opened = [each for each in opened if each.cell or each.source.place]
        cells = [_with_name_of_group(each, opened) for each in opened]
        found = positions_of(cells, [each.source.place for each in opened], common=common)
        recipes = list(dict.fromkeys(position.recipe for position in found))
        in_order = sorted(found, key=lambda position: recipes.index(position.recipe))
        if any(each.source.place for each in opened):  # Its seeds may have different steps.
            in_order.sort(key=lambda position: (recipes.index(position.recipe), position.step or 0))
        return cls(
            {(position.row, position.column): each for position, each in zip(found, opened, strict=True)},
            {position.row: position for position in in_order},
            list(dict.fromkeys(position.column for position in found)),
        )

    @property
    def rows(self) -> list[str]:
        return list(self.positions)

    def contender(self, row: str) -> Contender | None:
        """Returns a row's cells, if it has a whole one in each column."""
        opened = [self.cells.get((row, column)) for column in self.columns]
        cells = [each.cell for each in opened if each and each.cell and each.status == "complete"]
        if len(cells) < len(self.columns):
            return None
        place = opened[0] and opened[0].source.place
        name = row if not place or row.startswith(place.name) else f"{place.name}.{row}"
        return Contender(name, dict(zip(self.columns, cells, strict=True)))


def _open(slot: Slot) -> StoredRun | None:
    """Opens a slot's run. Returns None if it is missing, or is a damaged run of a sweep."""
    if slot.entry is None or (slot.place and slot.entry.folder.damage()):
        return None
    return StoredRun.of(slot.entry)


def _identity(slot: Slot) -> Hashable:
    return (slot.entry.run_id, slot.entry.step) if slot.entry else str(slot.place)


def _with_name_of_group(opened: Opened, others: Sequence[Opened]) -> Cell | None:
    """Returns the cell, under its group's name even if it lacks a seed at this step."""
    cell = opened.cell
    if cell is None or opened.status == "complete" or len(opened.source.slots) == 1:
        return cell
    names = {run.record.contract for run in cell.runs}
    for whole in (each.cell for each in others if each.cell and each.status == "complete"):
        if names <= {run.record.contract for run in whole.runs}:
            return Cell(whole.recipe, opened.source.step, cell.by_seed)
    return cell
