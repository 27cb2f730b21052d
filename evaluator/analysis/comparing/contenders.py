"""From the arguments of `compare` to the pairs that it tests."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from evaluator.analysis.cells import Cell, Contender
from evaluator.analysis.comparing.pairing import Pair, pair_up
from evaluator.analysis.comparing.study import Study
from evaluator.analysis.stored_run import StoredRun, with_step
from evaluator.errors import InputError, listed
from evaluator.store.grouping import CellSlots, cells_named
from evaluator.store.index import RunIndex


def pairs_named(index: RunIndex, names: Sequence[str], *, common: bool, rescore: bool) -> list[Pair]:
    """Returns the pairs that the arguments of `compare` stand for.

    The first row is the baseline. A sweep or a group with steps stands for the last step of each recipe.
    """
    arguments = [cells_named(index, name, every_step=False) for name in names]
    chosen = list(map(_at_last_steps, arguments))
    if len(arguments) == 1 and len(set(map(_recipe, arguments[0]))) == 1:  # Its start is its baseline.
        first = min(source.step or 0 for source in arguments[0])
        chosen.insert(
            0, [source for source in arguments[0] if source.step == first and source not in chosen[0]]
        )
    for source in (source for sources in chosen for source in sources):
        _require_complete(source)
    contenders = _contenders(chosen, common=common)
    if len(contenders) < 2:
        raise InputError(
            "a comparison needs a baseline and a run. Give two runs, two groups of seeds or a sweep."
        )
    baseline, *others = contenders
    pairs = pair_up(baseline, others, common=common, rescore=rescore)
    return [
        replace(pair, other_steps=_other_steps(index, baseline, other, common=common, rescore=rescore))
        for pair, other in zip(pairs, others, strict=True)
    ]


def _recipe(source: CellSlots) -> object:
    if source.place:
        return source.place.name, *source.place.row
    entry = source.slots[0].entry
    return entry.name if entry and len(source.slots) == 1 else None


def _at_last_steps(sources: Sequence[CellSlots]) -> list[CellSlots]:
    """Keeps of each recipe the last step that all its runs have."""
    steps: dict[object, dict[int | None, bool]] = defaultdict(dict)
    for source in sources:
        is_whole = steps[_recipe(source)]
        is_whole[source.step] = is_whole.get(source.step, True) and source.is_complete
    last = {recipe: max(own, key=lambda step: (own[step], step or 0)) for recipe, own in steps.items()}
    return [source for source in sources if source.step == last[_recipe(source)]]


def _require_complete(source: CellSlots) -> None:
    for entry, place in source.slots:
        if entry is None and place is None:
            raise InputError("the seeds of a group have no step in common. Give each as NAME@STEP.")
        if entry is None or entry.is_unfinished:
            what = entry.folder.path if entry else f"a cell of {place and place.name}"
            raise InputError(f"{what} is not complete. Run its contract again to finish it.")


def _contenders(arguments: Sequence[Sequence[CellSlots]], *, common: bool) -> list[Contender]:
    """Returns a contender for each row if the cells fill several columns, and else one for each cell."""
    sources = [source for each in arguments for source in each]
    spans_columns = any(
        len({tuple(source.place.column) for source in each if source.place}) > 1 for each in arguments
    )
    if spans_columns or len(sources) > 3:
        study = Study.of(sources, common=common)
        rows = {row: study.contender(row) for row in study.rows}
        lacking = [
            (row, column) for row in rows for column in study.columns if (row, column) not in study.cells
        ]
        if spans_columns and lacking:
            row, column = lacking[0]
            raise InputError(
                f"{row} has no run on {column}. Give rows that have the same benchmarks, or single cells."
            )
        if len(study.columns) > 1 and all(rows.values()):
            return [_with_matching_seeds(contender) for contender in rows.values() if contender]
    return [Contender.of(_cell(source)) for source in sources]


def _cell(source: CellSlots) -> Cell:
    runs = [StoredRun.of(slot.entry) for slot in source.slots if slot.entry]
    return Cell.of(runs, [slot.place for slot in source.slots])


def _with_matching_seeds(contender: Contender) -> Contender:
    if not contender.has_matching_seeds:
        seeds = [
            f"{', '.join(cell.seeds) or 'none'} on {column}" for column, cell in contender.by_column.items()
        ]
        raise InputError(
            f"{contender.name} has other seeds on each benchmark ({listed(seeds, '; ')}), so it has no average. "
            "Give each benchmark the same seeds, under the same names."
        )
    return contender


def _other_steps(
    index: RunIndex, baseline: Contender, run: Contender, *, common: bool, rescore: bool
) -> list[Pair]:
    """Returns the pairs that a job's table would also test, if one side is a step from the middle of that job."""
    for chosen, fixed in ((run, baseline), (baseline, run)):
        step = chosen.cells[0].step
        steps = sorted(set.intersection(*(set(index.steps_of(each.record.contract)) for each in chosen.runs)))
        if step is None or step not in steps[1:-1]:
            continue
        pairs = []
        for other in steps:
            with suppress(InputError):  # It is the other side itself, or cannot be compared with it.
                pairs += pair_up(fixed, [_at_step(index, chosen, other)], common=common, rescore=rescore)
        return pairs
    return []


def _at_step(index: RunIndex, contender: Contender, step: int) -> Contender:
    cells = {
        column: Cell.of([StoredRun.of(index.steps_of(run.record.contract)[step]) for run in cell.runs])
        for column, cell in contender.by_column.items()
    }
    return Contender(with_step(contender.name.partition("@")[0], step), cells)
