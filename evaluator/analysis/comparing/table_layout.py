"""Which row and column of a table each run belongs in."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import takewhile

from evaluator.contract.sweeps import Place
from evaluator.store.record import RunRecord


def lay_out(
    records: Sequence[RunRecord | None], places: Sequence[Place | None], columns: Sequence[Hashable]
) -> list[tuple[str, str]]:
    """Returns each run's row and column. `columns` has a key for each run's problems and scoring.

    A cell of a sweep that has no record goes by its place alone.
    """
    sweeps = {place.name for place in places if place}
    names = {
        index: (
            ".".join([place.name] * (len(sweeps) > 1 or not place.row) + place.row),
            ".".join(place.column),
        )
        for index, place in enumerate(places)
        if place
    }
    known = {index: record for index, record in enumerate(records) if record}
    loose = [index for index in known if index not in names]
    names |= zip(
        loose, _by_name([known[index] for index in loose], [columns[index] for index in loose]), strict=True
    )
    columns = _kept_apart([places[index] for index in known], [columns[index] for index in known])
    found = dict(
        zip(known, _label([*known.values()], columns, [names[index] for index in known]), strict=True)
    )
    # It takes the heading that the other cells of its column got.
    headings = {
        (place.name, *place.column): found[index][1]
        for index, place in enumerate(places)
        if place and index in found
    }
    for index, place in enumerate(places):
        if place and index not in found:
            found[index] = (
                names[index][0],
                headings.get((place.name, *place.column), names[index][1] or place.name),
            )
    return [found[index] for index in range(len(records))]


def _label(
    records: Sequence[RunRecord], columns: Sequence[Hashable], names: Sequence[tuple[str, str]]
) -> list[tuple[str, str]]:
    rows, asked = [row for row, _ in names], [column for _, column in names]
    headings = _headings(records, columns, asked)
    # Runs that would share a cell get rows of their own, as do unlike models under one name.
    models = Counter(row for row, _ in {(row, _model(r)) for row, r in zip(rows, records, strict=True)})
    labels = []
    for row, column, record in zip(rows, columns, records, strict=True):
        if models[row] > 1 and record.model_id:
            revision = (record.model_revision or "").removeprefix("sha256:")[:12]
            row = f"{row} ({revision or record.model_id})"
        labels.append((row, column))
    shared = Counter(labels)
    return [
        (row if shared[row, column] == 1 else record.run_id, headings[column])
        for (row, column), record in zip(labels, records, strict=True)
    ]


def _kept_apart(places: Sequence[Place | None], columns: Sequence[Hashable]) -> list[Hashable]:
    """Two columns of a sweep may have the same problems and scoring, as a greedy and a sampled AIME do."""
    firsts: dict[Hashable, list[str]] = {}
    return [
        (column, *place.column)
        if place and place.column != firsts.setdefault((place.name, column), place.column)
        else column
        for place, column in zip(places, columns, strict=True)
    ]


def _model(record: RunRecord) -> str | None:
    return record.model_revision or record.model_id


def _by_name(records: Sequence[RunRecord], columns: Sequence[Hashable]) -> list[tuple[str, str]]:
    """Finds the rows of runs that no sweep made, and the name that each asks for its column, or ""."""
    parts = [record.contract.split(".") for record in records]
    if len({len(each) for each in parts}) == 1 and len(parts[0]) > 1:
        # The names are written as a sweep's. One part may then follow the column.
        varying = [place for place in range(len(parts[0])) if len({each[place] for each in parts}) > 1]
        across = [
            place
            for place in varying
            if len({(each[place], column) for each, column in zip(parts, columns, strict=True)})
            == len(set(columns))
        ]
        if len(across) == 1:
            others = [place for place in range(len(parts[0])) if place not in across]
            down = [place for place in others if place in varying] or others[-1:]
            return [(".".join(each[place] for place in down), each[across[0]]) for each in parts]
    # Otherwise a row is one way to generate, or one model's imported outputs.
    groups = defaultdict(list)
    for index, record in enumerate(records):
        groups[record.generation_hash or record.model_id or record.contract, record.checkpoint_step].append(
            index
        )
    rows = [record.contract for record in records]
    for (_, step), members in groups.items():
        names = [records[index].contract for index in members]
        if len({columns[index] for index in members}) == len(members) and len(set(names)) > 1:
            first = records[members[0]]
            stem = _shared_start(names)
            shared = first.model_id if first.generation_hash is None else stem
            names = [shared or names[0]] * len(members)
        for index, name in zip(members, names, strict=True):
            rows[index] = name if step is None else f"{name}@{step}"
    return [(row, "") for row in rows]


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
