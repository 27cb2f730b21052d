"""The row and the column of each cell: from its sweep, or else from its problems and its runs' names."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple

from evaluator.analysis.cells import Cell
from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.stored_run import StoredRun, with_step
from evaluator.contract.sweeps import Place
from evaluator.errors import InputError
from evaluator.store.record import RunRecord


class Position(NamedTuple):
    recipe: str
    step: int | None
    column: str

    @property
    def row(self) -> str:
        return with_step(self.recipe, self.step)


def positions_of(
    cells: Sequence[Cell | None], places: Sequence[Place | None], *, common: bool
) -> list[Position]:
    """Returns each cell's position. A cell of a sweep that has no run goes by its place alone."""
    sweeps = {place.name for place in places if place}
    asked = {
        index: _in_sweep(place, is_alone=len(sweeps) == 1) for index, place in enumerate(places) if place
    }
    known = {index: cell for index, cell in enumerate(cells) if cell}
    columns = _kept_apart([places[index] for index in known], _problem_keys(list(known.values()), common))
    column_of = dict(zip(known, columns, strict=True))
    loose = [index for index in known if index not in asked]
    asked.update(
        zip(loose, _by_name([known[at] for at in loose], [column_of[at] for at in loose]), strict=True)
    )
    labelled = _told_apart(list(known.values()), columns, [asked[index] for index in known])
    found = dict(zip(known, labelled, strict=True))

    headings = {
        (place.name, *place.column): found[at].column
        for at, place in enumerate(places)
        if place and at in found
    }
    for index, place in enumerate(places):
        if place and index not in found:  # It takes the heading that the other cells of its column got.
            heading = headings.get((place.name, *place.column), asked[index].column or place.name)
            found[index] = asked[index]._replace(column=heading)
    return [found[index] for index in range(len(cells))]


def _in_sweep(place: Place, *, is_alone: bool) -> Position:
    recipe = place.row if is_alone and place.row else [place.name, *place.row]
    return Position(".".join(recipe), place.step, ".".join(place.column))


def _problem_keys(cells: Sequence[Cell], common: bool) -> list[Hashable]:
    """Returns a key for each cell's problems and scoring. With `common`, parts of one data set have the same."""
    for cell in cells:
        if len({run.record.scoring_hash for run in cell.runs}) > 1:
            raise InputError(
                f"the runs of {cell.name} were scored under different rules. Rescore them alike."
            )
    runs = [cell.runs[0] for cell in cells]  # A cell's runs have the same problems.
    sets: dict[str, str] = {}
    firsts: dict[str, Scores] = {}
    # Two files may hold the same problems in another order, and so under another data_hash.
    for run in sorted(runs, key=lambda run: -run.record.problems):
        data = run.record.data_hash
        if run.folder.is_complete and (common or not run.record.is_stopped) and data not in sets:
            sets[data] = next(
                (key for key, first in firsts.items() if _is_alike(first, run.scores, common)), data
            )
            firsts.setdefault(sets[data], run.scores)

    def problems_of(record: RunRecord) -> str:
        hashes = [record.data_hash, *(record.raced.data_hashes if record.raced else ())]
        return next((sets[each] for each in hashes if each in sets), hashes[-1])

    return [(problems_of(run.record), run.record.scoring_hash) for run in runs]


def _is_alike(first: Scores, second: Scores, common: bool) -> bool:
    matching = len(first.matching(second))
    if common:
        return 0 < matching == first.only(second.problems["row_id"]).problems.height
    return matching == first.problems.height == second.problems.height


def _kept_apart(places: Sequence[Place | None], columns: Sequence[Hashable]) -> list[Hashable]:
    """Returns the keys of the columns, with a sweep's own columns told apart."""
    # Two columns of a sweep may have the same problems and scoring, as a greedy and a sampled AIME do.
    firsts: dict[Hashable, list[str]] = {}
    return [
        (column, *place.column)
        if place and place.column != firsts.setdefault((place.name, column), place.column)
        else column
        for place, column in zip(places, columns, strict=True)
    ]


def _told_apart(
    cells: Sequence[Cell], columns: Sequence[Hashable], asked: Sequence[Position]
) -> list[Position]:
    """Gives rows of their own to unlike models under one name, and to cells that would share a position."""
    headings = _headings([cell.runs[0].record for cell in cells], columns, [each.column for each in asked])
    models = defaultdict(set)
    for cell, position in zip(cells, asked, strict=True):
        if cell.run:
            models[position.row].add(cell.run.record.model_revision or cell.run.record.model_id)
    positions = []
    for cell, column, position in zip(cells, columns, asked, strict=True):
        recipe = position.recipe
        if len(models[position.row]) > 1 and cell.run and cell.run.record.model_id:
            revision = (cell.run.record.model_revision or "").removeprefix("sha256:")[:12]
            recipe = f"{recipe} ({revision or cell.run.record.model_id})"
        positions.append(Position(recipe, position.step, headings[column]))
    counts = Counter(positions)
    return [
        position if counts[position] == 1 else Position(_own_name(cell, cells), None, position.column)
        for cell, position in zip(cells, positions, strict=True)
    ]


def _own_name(cell: Cell, cells: Sequence[Cell]) -> str:
    if sum(other.name == cell.name for other in cells) == 1:
        return cell.name
    return ",".join(run.record.run_id for run in cell.runs)


def _by_name(cells: Sequence[Cell], columns: Sequence[Hashable]) -> list[Position]:
    """Finds the rows of cells that no sweep made. The column is the name that a cell asks for, or ""."""
    return _by_dotted_names(cells, columns) or _by_model(cells, columns)


def _by_dotted_names(cells: Sequence[Cell], columns: Sequence[Hashable]) -> list[Position]:
    """Takes names that are written as a sweep's, if exactly one of their parts follows the column."""
    parts = [cell.recipe.split(".") for cell in cells]
    if len(set(map(len, parts))) != 1 or len(parts[0]) == 1:
        return []
    places = range(len(parts[0]))
    varying = [place for place in places if len({each[place] for each in parts}) > 1]
    across = [
        place
        for place in varying
        if len({(each[place], column) for each, column in zip(parts, columns, strict=True)})
        == len(set(columns))
    ]
    if len(across) != 1:
        return []
    others = [place for place in places if place not in across]
    down = [place for place in others if place in varying] or others[-1:]
    return [
        Position(".".join(each[place] for place in down), cell.step, each[across[0]])
        for cell, each in zip(cells, parts, strict=True)
    ]


def _by_model(cells: Sequence[Cell], columns: Sequence[Hashable]) -> list[Position]:
    """Makes a row of each way to generate, or of each model's imported outputs."""
    rows = defaultdict(list)
    for index, cell in enumerate(cells):
        rows[frozenset(map(_maker, cell.runs)), cell.step].append(index)
    recipes = [cell.recipe for cell in cells]
    for members in rows.values():
        names = [recipes[index] for index in members]
        if len({columns[index] for index in members}) == len(members) and len(set(names)) > 1:
            run = cells[members[0]].run
            shared = (
                run.record.model_id if run and run.record.generation_hash is None else _shared_start(names)
            )
            for index in members:
                recipes[index] = shared or names[0]
    return [Position(recipe, cell.step, "") for recipe, cell in zip(recipes, cells, strict=True)]


def _maker(run: StoredRun) -> str:
    return run.record.generation_hash or run.record.model_id or run.record.contract


def _shared_start(names: Sequence[str]) -> str:
    """Returns the words with which all names begin: `tuned` for tuned_aime24 and tuned_gsm8k."""
    words = zip(*(re.findall(r"[._-]|[^._-]+", name) for name in names), strict=False)
    return "".join(alike[0] for alike in takewhile(lambda alike: len(set(alike)) == 1, words)).rstrip("._-")


def _headings(
    records: Sequence[RunRecord], columns: Sequence[Hashable], asked: Sequence[str]
) -> dict[Hashable, str]:
    members = defaultdict(list)
    for record, column, name in zip(records, columns, asked, strict=True):
        members[column].append((record, name))
    headings = {}
    for column, runs in members.items():
        generated = [str(record.split) for record, _ in runs if record.generation_hash]
        files = {str(record.split) for record, _ in runs}
        fallback = files.pop() if len(files) == 1 else "imported"
        headings[column] = next(filter(None, (*(name for _, name in runs), *generated)), fallback)
    for heading in [heading for heading, count in Counter(headings.values()).items() if count > 1]:
        alike = {column: members[column][0][0] for column in headings if headings[column] == heading}
        marks = (
            [f"{record.problems:,} problems" for record in alike.values()],
            [f"scoring {record.scoring_hash[:6]}" for record in alike.values()],
            [f"data {record.data_hash[:6]}, scoring {record.scoring_hash[:6]}" for record in alike.values()],
        )
        telling = next((each for each in marks if len(set(each)) == len(alike)), marks[-1])
        headings |= {column: f"{heading} ({mark})" for column, mark in zip(alike, telling, strict=True)}
    return headings
