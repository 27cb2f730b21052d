"""Which row and column of a table each run belongs in."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import takewhile

from evaluator.store.record import RunRecord


def lay_out(records: Sequence[RunRecord], columns: Sequence[Hashable]) -> list[tuple[str, str]]:
    """Returns each run's row and column. `columns` has a key for each run's problems and scoring."""
    columns = _kept_apart(records, columns)
    sweeps = {record.sweep["name"] for record in records if record.sweep}
    loose = [index for index, record in enumerate(records) if not record.sweep]
    names = dict(zip(loose, _by_name([records[i] for i in loose], [columns[i] for i in loose]), strict=True))
    for index, record in enumerate(records):
        if place := record.sweep:
            has_prefix = len(sweeps) > 1 or not place["row"]
            names[index] = ".".join([place["name"]] * has_prefix + place["row"]), ".".join(place["column"])
    rows, asked = zip(*(names[index] for index in range(len(records))), strict=True)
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


def _kept_apart(records: Sequence[RunRecord], columns: Sequence[Hashable]) -> list[Hashable]:
    """Two columns of a sweep may have the same problems and scoring, as a greedy and a sampled AIME do."""
    firsts: dict[Hashable, list[str]] = {}
    apart = list(columns)
    for index, record in enumerate(records):
        if place := record.sweep:
            first = firsts.setdefault((place["name"], columns[index]), place["column"])
            if place["column"] != first:
                apart[index] = (columns[index], *place["column"])
    return apart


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
            rows[index] = name if step is None else f"{name} at step {step}"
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
        fallback = files.pop() if len(files) == 1 else f"{runs[0][0].problems:,} problems"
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
