"""From an argument of `table` or `compare` to cells: the runs that differ only in their training seed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from evaluator.contract.sweeps import Place
from evaluator.store.index import RunIndex, Slot


class CellSlots(NamedTuple):
    """The runs of one cell, one for each seed."""

    slots: Sequence[Slot]
    step: int | None

    @property
    def place(self) -> Place | None:
        """The cell's place in a sweep, unless its runs were put together from several."""
        places = [slot.place for slot in self.slots if slot.place]
        is_shared = len(places) == len(self.slots) and len({place.cell for place in places}) == 1
        return places[0] if is_shared else None

    @property
    def is_complete(self) -> bool:
        return all(slot.entry and not slot.entry.is_unfinished for slot in self.slots)


def slots_named(index: RunIndex, given: str, *, every_step: bool) -> list[Slot]:
    """Returns the runs that one name stands for. With `every_step`, a job's name stands for all its steps."""
    if slots := index.sweep_slots(given):
        return slots
    named = [] if index.at(given) else index.named(given)
    if every_step and named and named[-1].step is not None and len(steps := index.steps_of(given)) > 1:
        return [Slot.of(index.find(f"{given}@{step}", allow_partial=True)) for step in steps]
    return [Slot.of(index.find(given, allow_partial=True))]


def cells_named(index: RunIndex, given: str, *, every_step: bool = True) -> list[CellSlots]:
    """Returns the cells of one argument. Names that are joined by commas are seeds, and always give every step."""
    if index.at(given) or "," not in given:
        return cells_of_slots(slots_named(index, given, every_step=every_step))
    members = [slots_named(index, name, every_step=True) for name in given.split(",")]
    has_steps = any(len(set(map(_step, slots))) > 1 for slots in members)
    cells: dict[tuple[int | None, tuple[str, ...]], dict[int, list[Slot]]] = defaultdict(dict)
    for number, slots in enumerate(members):
        for slot in slots:
            column = tuple(slot.place.column) if slot.place and len(slots) > 1 else ()
            cells[_step(slot) if has_steps else None, column].setdefault(number, []).append(slot)
    found = []
    for step, column in sorted(cells, key=lambda key: key[0] or 0):
        slots = [
            slot
            for number in range(len(members))
            for slot in cells[step, column].get(number, [Slot(None, None)])
        ]
        steps = {_step(slot) for slot in slots if slot.entry}
        found.append(CellSlots(slots, steps.pop() if len(steps) == 1 else step))
    return found


def cells_of_slots(slots: Sequence[Slot]) -> list[CellSlots]:
    """Puts the seeds of a sweep together. A seed whose job lacks a step is missing from that step's cell."""
    cells: dict[object, list[Slot]] = defaultdict(list)
    seeds = dict.fromkeys(slot.place.seed for slot in slots if slot.place and slot.place.seed)
    for position, slot in enumerate(slots):
        cells[slot.place.cell if slot.place and slot.place.seed else position].append(slot)
    for first, *others in list(cells.values()):
        if (place := first.place) and place.seed and place.step is not None:
            present = {slot.place.seed for slot in (first, *others) if slot.place}
            cells[place.cell] += (
                Slot(None, place._replace(seed=seed)) for seed in seeds if seed not in present
            )
    return [CellSlots(members, _step(members[0])) for members in cells.values()]


def _step(slot: Slot) -> int | None:
    if slot.entry:
        return slot.entry.step
    return slot.place.step if slot.place else None
