"""`evaluator table`: variants down, benchmarks across."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import polars as pl

from evaluator.analysis.comparing.pairing import pair_of, tests_of
from evaluator.analysis.comparing.table_layout import lay_out
from evaluator.analysis.group import group_of
from evaluator.analysis.json_form import inline, optional, unlisted
from evaluator.analysis.statistics.paired_test import PairedTest, paired_test, with_holm
from evaluator.analysis.statistics.scores import Estimate, Interval, Scores
from evaluator.analysis.stored_run import TOTAL_TOKENS, StoredRun
from evaluator.analysis.summary import UNREADABLE_REFERENCES, known_sum
from evaluator.contract.schema import Generation
from evaluator.errors import InputError, listed
from evaluator.store.index import Slot
from evaluator.store.ledger import SealedSet, sealed_sets
from evaluator.store.record import RunRecord

_SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
)
_OFF = {"top_p": 1.0, "top_k": 0}

Status = Literal["complete", "partial", "missing", "damaged"]
Key = tuple[str, str]  # a row and a column


@dataclass(frozen=True)
class Settings:
    """What a reader needs to know of how a figure was made. Of imported outputs, only the scoring is known."""

    subset: bool
    source_problems: int | None
    max_new_tokens: int | None
    thinking_budget: int | None
    sampling: dict[str, Any] | None  # empty if greedy
    scoring: dict[str, Any]  # the keys that are not at their default


@dataclass(frozen=True, kw_only=True)
class TableCell:
    row: str
    column: str
    run: Path | None
    status: Status
    damage: str | None = None
    score: Estimate | None = inline(Estimate)
    problems: int
    runs: list[Path] | None = optional()  # of a group
    accuracies: list[float] | None = optional()
    accuracy_sd: float | None = optional()
    stopped_at: int | None = optional()  # by a race
    planned_problems: int | None = optional()
    unreadable_references: int = 0
    output_tokens_mean: float | None = None
    total_tokens_mean: float | None = None
    best: bool = False
    test: PairedTest | None = inline(PairedTest)
    settings: Settings | None = inline(Settings)


@dataclass(frozen=True, kw_only=True)
class Average:
    """A row that lacks a column has no figures."""

    row: str
    columns: int
    accuracy: float | None = None
    accuracy_ci95: Interval | None = None
    output_tokens_mean: float | None = None
    total_tokens_mean: float | None = None
    best: bool = False
    test: PairedTest | None = inline(PairedTest)


@dataclass(frozen=True)
class Table:
    rows: list[str]
    columns: list[str]
    baseline: str
    cells: list[TableCell]
    averages: list[Average]
    sealed_sets: list[SealedSet]
    counted: Mapping[Key, StoredRun] = unlisted()  # each cell's run, with the problems that its figure is of


def build_table(
    groups: Sequence[Sequence[Slot]], baseline: str | None = None, *, common: bool = False
) -> Table:
    """Each group is one cell. Most have a single run."""
    distinct = {tuple(map(_identity, group)): group for group in groups}
    slots, runs = zip(*map(_open_group, distinct.values()), strict=True)
    keys = lay_out(
        [run.record if run else None for run in runs], [slot.place for slot in slots], _columns(runs, common)
    )
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*keys, strict=True))
    placed = dict(zip(keys, slots, strict=True))
    baseline = _baseline_row(baseline, placed) if baseline else rows[0]
    opened = {key: run for key, run in zip(keys, runs, strict=True) if run}
    whole = {
        key: run for key, run in opened.items() if (run.folder.is_complete if common else not run.is_partial)
    }
    counted = _in_common(whole) if common else whole
    tested = [(row, column) for row, column in counted if row != baseline and (baseline, column) in counted]
    pairs = [pair_of(counted[baseline, column], counted[row, column], common=True) for row, column in tested]
    # A run that a race stopped has other problems than its neighbours, so it is neither best nor averaged.
    scores = {key: run.scores for key, run in counted.items() if not run.record.is_stopped}
    tests = dict(zip(tested, tests_of(pairs), strict=True))
    best = _best(
        {key: each for key, each in scores.items() if all(k in scores for k in counted if k[1] == key[1])}
    )
    cells = {
        key: _complete_cell(key, counted[key], whole[key], tests.get(key), key in best)
        if key in whole
        else _empty_cell(key, placed.get(key), opened.get(key))
        for key in ((row, column) for row in rows for column in columns)
    }
    averages = _averages(rows, columns, baseline, scores, cells)
    return Table(
        rows,
        columns,
        baseline,
        list(cells.values()),
        averages,
        _sealed_sets([*(opened | counted).values()]),
        counted,
    )


def _identity(slot: Slot) -> Hashable:
    """A run that is given twice, or was copied, counts once."""
    entry = slot.entry
    return (entry.record.run_id if entry.record else entry.folder) if entry else str(slot.place)


def _open_group(group: Sequence[Slot]) -> tuple[Slot, StoredRun | None]:
    """A group that lacks a whole run is shown as that run."""
    runs = list(map(_open, group))
    for slot, run in zip(group, runs, strict=True):
        if run is None or run.is_partial:
            return slot, run
    return group[0], group_of([run for run in runs if run])


def _open(slot: Slot) -> StoredRun | None:
    """A damaged cell of a sweep keeps its place. Any other damaged run is refused."""
    if slot.entry is None or (slot.place and slot.entry.folder.damage()):
        return None
    return StoredRun.of(slot.entry)


def _columns(runs: Sequence[StoredRun | None], common: bool) -> list[Hashable]:
    """Returns a key for each run's problems and scoring. With `common`, parts of one data set have the same."""
    sets: dict[str, str] = {}
    firsts: dict[str, Scores] = {}
    # Two files may hold the same problems in another order, and so under another data_hash.
    for run in sorted(filter(None, runs), key=lambda run: -run.record.problems):
        if (
            run.folder.is_complete
            and (common or not run.record.is_stopped)
            and (data := run.record.data_hash) not in sets
        ):
            sets[data] = next(
                (key for key, first in firsts.items() if _is_alike(first, run.scores, common)), data
            )
            firsts.setdefault(sets[data], run.scores)

    def problems_of(record: RunRecord) -> str:
        hashes = [record.data_hash, *(record.raced.data_hashes if record.raced else ())]
        return next((sets[each] for each in hashes if each in sets), hashes[-1])

    for run in filter(None, runs):
        if len({each.record.scoring_hash for each in run.members}) > 1:
            raise InputError(
                f"the runs of {run.record.contract} were scored under different rules. Rescore them alike."
            )
    return [run and (problems_of(run.record), run.record.scoring_hash) for run in runs]


def _is_alike(first: Scores, second: Scores, common: bool) -> bool:
    matching = len(first.matching(second))
    if common:
        return 0 < matching == first.only(second.problems["row_id"]).problems.height
    return matching == first.problems.height == second.problems.height


def _in_common(runs: Mapping[Key, StoredRun]) -> dict[Key, StoredRun]:
    """Cuts each column's runs down to the problems that all of them have."""
    cut: dict[Key, StoredRun] = {}
    for column in dict.fromkeys(column for _, column in runs):
        members = {key: run for key, run in runs.items() if key[1] == column}
        shared = reduce(
            lambda kept, other: kept.only(kept.matching(other)), (run.scores for run in members.values())
        )
        if shared.problems.is_empty():
            raise InputError(f"--common: no problem is in all the runs of {column}. Give fewer runs.")
        cut |= {key: run.only(shared.problems["row_id"]) for key, run in members.items()}
    return cut


def _tests(scores: Mapping[Key, Scores], baseline: str) -> dict[Key, PairedTest]:
    tested = [(row, column) for row, column in scores if row != baseline and (baseline, column) in scores]
    tests = with_holm([paired_test(scores[baseline, column], scores[row, column]) for row, column in tested])
    return dict(zip(tested, tests, strict=True))


def _best(scores: Mapping[Key, Scores]) -> set[Key]:
    """Returns the highest cells of each column that has several."""
    columns = {
        column: [each.accuracy for key, each in scores.items() if key[1] == column] for _, column in scores
    }
    return {
        key
        for key, each in scores.items()
        if len(rivals := columns[key[1]]) > 1 and each.accuracy == max(rivals)
    }


def _complete_cell(
    key: Key, run: StoredRun, uncut: StoredRun, test: PairedTest | None, is_best: bool
) -> TableCell:
    score, outputs = run.scores.estimate, pl.col("output_tokens")
    totals = run.rows.select(known_sum(outputs), total=known_sum(TOTAL_TOKENS)).collect().row(0)
    output_mean, total_mean = (None if total is None else total / score.scored for total in totals)
    raced = run.record.raced if run.record.is_stopped else None
    planned = raced.looks[-1] if raced and run is uncut else None
    return TableCell(
        row=key[0],
        column=key[1],
        run=run.folder.path,
        status="complete",
        score=score,
        problems=score.problems,
        runs=[each.folder.path for each in run.members] if run.scores.seeds else None,
        accuracies=[each.accuracy for each in run.scores.seeds] or None,
        accuracy_sd=run.scores.spread,
        stopped_at=raced.stopped_at if raced else None,
        planned_problems=planned,
        unreadable_references=run.scored.select(UNREADABLE_REFERENCES).collect().item(),
        output_tokens_mean=output_mean,
        total_tokens_mean=total_mean,
        best=is_best,
        test=test,
        settings=_settings(uncut, planned or score.problems),
    )


def _empty_cell(key: Key, slot: Slot | None, run: StoredRun | None) -> TableCell:
    folder = slot.entry.folder if slot and slot.entry else None
    return TableCell(
        row=key[0],
        column=key[1],
        run=folder.path if folder else None,
        status="partial" if run else "damaged" if folder else "missing",
        damage=folder.damage() if folder else None,
        score=None,
        problems=run.scores.problems.height if run else 0,
        test=None,
        settings=None,
    )


def _settings(run: StoredRun, counted: int) -> Settings:
    data, generation, source = (
        run.contract.get("data", {}),
        run.contract.get("generation"),
        run.record.source_problems,
    )
    is_chosen = data.get("subset") == run.record.problems or "subjects" in data or "levels" in data
    off = {key: Generation.model_fields[key].default for key in _SAMPLING} | _OFF | {"samples": 1}
    return Settings(
        subset=counted < (source or run.record.problems) or (source is None and is_chosen),
        source_problems=source,
        max_new_tokens=generation and generation["max_new_tokens"],
        thinking_budget=generation and generation.get("thinking_budget"),
        sampling=generation
        and {key: generation[key] for key in off if generation.get(key, off[key]) != off[key]},
        scoring=run.changed_scoring
        | ({"verdicts": sha256[:8]} if (sha256 := run.corrections.sha256) else {}),
    )


def _averages(
    rows: Sequence[str],
    columns: Sequence[str],
    baseline: str,
    scores: Mapping[Key, Scores],
    cells: Mapping[Key, TableCell],
) -> list[Average]:
    counts = {row: sum((row, column) in scores for column in columns) for row in rows}
    means = {
        (row, ""): Scores.average([scores[row, column] for column in columns])
        for row in rows
        if counts[row] == len(columns) and len({len(scores[row, column].seeds) for column in columns}) == 1
    }
    tests, best = _tests(means, baseline), _best(means)
    averages = []
    for row in rows:
        average = Average(row=row, columns=counts[row], best=(row, "") in best, test=tests.get((row, "")))
        if mean := means.get((row, "")):
            own = [cells[row, column] for column in columns]
            average = replace(
                average,
                accuracy=mean.accuracy,
                accuracy_ci95=mean.estimate.accuracy_ci95,
                output_tokens_mean=_mean([cell.output_tokens_mean for cell in own]),
                total_tokens_mean=_mean([cell.total_tokens_mean for cell in own]),
            )
        averages.append(average)
    return averages


def _mean(values: Sequence[float | None]) -> float | None:
    return None if None in values else fmean(value or 0 for value in values)


def _sealed_sets(runs: Sequence[StoredRun]) -> list[SealedSet]:
    """Returns each sealed set once. Where the runs hold different numbers of its problems, it has no count."""
    held = [(each, run) for run in runs for each in run.record.sealed_sets]
    found = {
        each.content_sha256: each
        for run in {each["content_sha256"]: run for each, run in held}.values()
        for each in sealed_sets(run.folder.path.absolute().parent, run.record)
    }
    uneven = {
        each["content_sha256"]
        for each, _ in held
        if each["problems"] != found[each["content_sha256"]].problems
    }
    return [replace(each, problems=None) if key in uneven else each for key, each in found.items()]


def _baseline_row(given: str, placed: Mapping[Key, Slot]) -> str:
    """A row is given by its own name, or by that of one of its runs."""
    rows = list(dict.fromkeys(row for row, _ in placed))
    if given in rows:
        return given
    for (row, _), (entry, _) in placed.items():
        if entry and (
            Path(given).resolve() == entry.folder.path.resolve()
            or given in (entry.name, f"{entry.name}@{entry.step}", entry.folder.path.name)
            or entry.folder.path.name.endswith(f"-{given}")
        ):
            return row
    raise InputError(f"--baseline: the table has no row {given!r}. Its rows are: {listed(rows, most=10)}.")
