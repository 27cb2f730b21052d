"""`evaluator table`: variants down, benchmarks across."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from operator import methodcaller
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from evaluator.analysis.cells import Cell, Contender
from evaluator.analysis.comparing.pairing import pair_of, tests_of
from evaluator.analysis.comparing.places import Position
from evaluator.analysis.comparing.study import Key, Opened, Status, Study
from evaluator.analysis.json_form import inline, optional, unlisted
from evaluator.analysis.statistics.paired_test import PairedTest, paired_test, with_holm
from evaluator.analysis.statistics.scores import Estimate, Interval, Scores
from evaluator.analysis.stored_run import TOTAL_TOKENS, StoredRun, with_step
from evaluator.analysis.summary import UNREADABLE_REFERENCES, known_sum, sealed_sets_of
from evaluator.contract.schema import Generation
from evaluator.errors import InputError, listed
from evaluator.store.grouping import CellSlots
from evaluator.store.ledger import SealedSet
from evaluator.store.record import Raced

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
    step: int | None
    run: Path | None  # None for a cell of several seeds
    status: Status
    damage: str | None = None
    score: Estimate | None = inline(Estimate)
    problems: int
    runs: list[Path] | None = optional()  # of its seeds
    seeds: list[str] | None = optional()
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
    """A row has no figures if it lacks a column, or has other seeds in one."""

    row: str
    columns: int
    accuracy: float | None = None
    accuracy_ci95: Interval | None = None
    accuracies: list[float] | None = optional()  # of each seed
    accuracy_sd: float | None = optional()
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
    counted: Mapping[Key, Cell] = unlisted()  # each whole cell, with the problems that its figure is of
    positions: Mapping[str, Position] = unlisted()  # by row

    @property
    def recipes(self) -> dict[str, list[str]]:
        """The rows of each recipe, in the order of their steps."""
        found = defaultdict(list)
        for row, position in sorted(self.positions.items(), key=lambda each: each[1].step or 0):
            found[position.recipe].append(row)
        return {position.recipe: found[position.recipe] for position in self.positions.values()}

    @property
    def has_steps(self) -> bool:
        return any(len(rows) > 1 for rows in self.recipes.values())

    def cells_of(self, row: str) -> list[TableCell]:
        return [cell for cell in self.cells if cell.row == row]

    def average_of(self, row: str) -> Average:
        return self.averages[self.rows.index(row)]

    def contender(self, row: str) -> Contender:
        """Returns the cells behind a row's average, which it must have."""
        return Contender(row, {column: self.counted[row, column] for column in self.columns})


def build_table(sources: Sequence[CellSlots], baseline: str | None = None, *, common: bool = False) -> Table:
    study = Study.of(sources, common=common)
    baseline = _baseline_row(baseline, study) if baseline else study.rows[0]
    whole = {key: each.cell for key, each in study.cells.items() if each.cell and _counts(each, common)}
    counted = _in_common(whole) if common else whole
    tests = _cell_tests(counted, baseline)
    # A run that a race stopped has other problems than its neighbours, so it is neither best nor averaged.
    even = {key: cell for key, cell in counted.items() if not _stopped_race(cell)}
    uneven_columns = {column for _, column in counted.keys() - even.keys()}
    best = _best({key: cell.scores for key, cell in even.items() if key[1] not in uneven_columns})
    cells = {}
    for key in product(study.rows, study.columns):
        cells[key] = _empty_cell(key, study)
        if key in counted:
            cells[key] = _with_figures(
                cells[key], counted[key], whole[key], tests.get(key), is_best=key in best
            )
    present = {key: each.cell for key, each in study.cells.items() if each.cell} | counted
    return Table(
        rows=study.rows,
        columns=study.columns,
        baseline=baseline,
        cells=list(cells.values()),
        averages=_averages(study, baseline, even, cells),
        sealed_sets=sealed_sets_of([run for cell in present.values() for run in cell.runs]),
        counted=counted,
        positions=study.positions,
    )


def _counts(opened: Opened, common: bool) -> bool:
    """Returns whether a cell gets a figure.

    With `common`, a finished run counts even if its file lacked outputs for some problems.
    """
    is_finished = len(opened.source.slots) == 1 and opened.folder is not None and opened.folder.is_complete
    return opened.status == "complete" or (common and is_finished)


def _stopped_race(cell: Cell) -> Raced | None:
    return cell.run.record.raced if cell.run and cell.run.record.is_stopped else None


def _cell_tests(cells: Mapping[Key, Cell], baseline: str) -> dict[Key, PairedTest]:
    pairs = {
        (row, column): pair_of(Contender.of(cells[baseline, column]), Contender.of(cell), common=True)
        for (row, column), cell in cells.items()
        if row != baseline and (baseline, column) in cells and not cell.is_same_start(cells[baseline, column])
    }
    return dict(zip(pairs, tests_of(list(pairs.values())), strict=True))


def _in_common(cells: Mapping[Key, Cell]) -> dict[Key, Cell]:
    """Cuts each column's runs down to the problems that all of them have."""
    cut: dict[Key, Cell] = {}
    for column in dict.fromkeys(column for _, column in cells):
        members = {key: cell for key, cell in cells.items() if key[1] == column}
        shared = reduce(
            lambda kept, other: kept.only(kept.matching(other)), (cell.scores for cell in members.values())
        )
        if shared.problems.is_empty():
            raise InputError(f"--common: no problem is in all the runs of {column}. Give fewer runs.")
        cut |= {
            key: cell.changed(methodcaller("only", shared.problems["row_id"]))
            for key, cell in members.items()
        }
    return cut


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


def _empty_cell(key: Key, study: Study) -> TableCell:
    row, column = key
    opened = study.cells.get(key)
    folder = opened.folder if opened else None
    is_partial = opened and opened.status == "partial"
    return TableCell(
        row=row,
        column=column,
        step=study.positions[row].step,
        run=folder.path if folder else None,
        status=opened.status if opened else "missing",
        damage=folder.damage() if folder else None,
        score=None,
        problems=StoredRun.open(folder).scores.problems.height if folder and is_partial else 0,
        test=None,
        settings=None,
    )


def _with_figures(
    empty: TableCell, cell: Cell, uncut: Cell, test: PairedTest | None, *, is_best: bool
) -> TableCell:
    score = cell.scores.estimate
    calls = pl.concat(run.rows.select("output_tokens", total=TOTAL_TOKENS) for run in cell.runs)
    totals = (
        calls.select(known_sum(pl.col("output_tokens")), total=known_sum(pl.col("total"))).collect().row(0)
    )
    output_mean, total_mean = (None if total is None else total / score.scored for total in totals)
    raced = _stopped_race(cell)
    planned = raced.looks[-1] if raced and cell is uncut else None
    return replace(
        empty,
        run=cell.run.folder.path if cell.run else None,
        status="complete",
        score=score,
        problems=score.problems,
        runs=[run.folder.path for run in cell.runs] if cell.seeds else None,
        seeds=cell.seeds or None,
        accuracies=[each.accuracy for each in cell.scores.seeds] or None,
        accuracy_sd=cell.scores.spread,
        stopped_at=raced.stopped_at if raced else None,
        planned_problems=planned,
        unreadable_references=max(
            run.scored.select(UNREADABLE_REFERENCES).collect().item() for run in cell.runs
        ),
        output_tokens_mean=output_mean,
        total_tokens_mean=total_mean,
        best=is_best,
        test=test,
        settings=_settings(uncut.runs[0], planned or score.problems),
    )


def _settings(run: StoredRun, counted: int) -> Settings:
    data = run.contract.get("data", {})
    generation = run.contract.get("generation")
    source = run.record.source_problems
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
    study: Study, baseline: str, whole: Mapping[Key, Cell], cells: Mapping[Key, TableCell]
) -> list[Average]:
    rows = {
        row: Contender(
            row, {column: whole[row, column] for column in study.columns if (row, column) in whole}
        )
        for row in study.rows
    }
    means = {
        row: each.scores
        for row, each in rows.items()
        if len(each.cells) == len(study.columns) and each.has_matching_seeds
    }
    tested = [
        row for row in means if baseline in means and any(cells[row, column].test for column in study.columns)
    ]
    tests = dict(
        zip(tested, with_holm([paired_test(means[baseline], means[row]) for row in tested]), strict=True)
    )
    best = _best({(row, ""): mean for row, mean in means.items()})
    averages = []
    for row, contender in rows.items():
        average = Average(row=row, columns=len(contender.cells), best=(row, "") in best, test=tests.get(row))
        if mean := means.get(row):
            own = [cells[row, column] for column in study.columns]
            average = replace(
                average,
                accuracy=mean.accuracy,
                accuracy_ci95=mean.estimate.accuracy_ci95,
                accuracies=[each.accuracy for each in mean.seeds] or None,
                accuracy_sd=mean.spread,
                output_tokens_mean=_mean([cell.output_tokens_mean for cell in own]),
                total_tokens_mean=_mean([cell.total_tokens_mean for cell in own]),
            )
        averages.append(average)
    return averages


def _mean(values: Sequence[float | None]) -> float | None:
    return None if None in values else fmean(value or 0 for value in values)


def _baseline_row(given: str, study: Study) -> str:
    """Finds a row by its own name, with or without its sweep's, or by that of one of its runs."""
    if given in study.rows:
        return given
    for (row, _), opened in study.cells.items():
        for entry, place in opened.source.slots:
            if place and given in {
                with_step(name, step) for name in place.names for step in (None, place.step)
            }:
                return row
            if entry and (
                Path(given).resolve() == entry.folder.path.resolve()
                or given in (entry.name, f"{entry.name}@{entry.step}", entry.folder.path.name)
                or entry.folder.path.name.endswith(f"-{given}")
            ):
                return row
    raise InputError(
        f"--baseline: the table has no row {given!r}. Its rows are: {listed(study.rows, most=10)}."
    )
