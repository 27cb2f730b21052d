"""What `run --checkpoints` and `score` show of the steps that they have just stored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evaluator.analysis.comparing.steps import Step, steps_in
from evaluator.analysis.comparing.table import build_table
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import summarise
from evaluator.api.files import Files, PathLike
from evaluator.report.document import Block
from evaluator.report.series import step_block
from evaluator.report.table import terminal_blocks
from evaluator.store.grouping import CellSlots, cells_of_slots
from evaluator.store.index import Entry, Slot


class ShownSteps(NamedTuple):
    steps: list[Step]  # what --json prints
    blocks: list[Block]


def are_steps(runs: Sequence[StoredRun]) -> bool:
    """Returns whether runs are nothing but steps of jobs, and several of some."""
    places = {(run.record.contract, run.record.checkpoint_step) for run in runs}
    return len(runs) == len(places) > len(dict(places)) and all(step is not None for _, step in places)


def show_jobs(runs: Sequence[StoredRun], out: Path, chart: PathLike | None) -> ShownSteps:
    """Tests each job's steps against its first, and writes one page and one chart for all the jobs."""
    jobs = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.record.checkpoint_step or 0):
        jobs[run.record.contract].append(run)
    shown = ShownSteps([], [])
    tables = [build_table(_cells(job)) for job in jobs.values()]
    for job, table in zip(jobs.values(), tables, strict=True):
        steps = steps_in(table)
        shown.steps.extend(steps or (Step(summarise(run)) for run in job))
        shown.blocks.extend([step_block(steps)] if steps else terminal_blocks(table))
    whole = (
        tables[0] if len(jobs) == 1 else build_table([cell for job in jobs.values() for cell in _cells(job)])
    )
    steps_files(out, next(iter(jobs)), chart).write_table(whole)
    return shown


def steps_files(out: Path, name: str, chart: PathLike | None) -> Files:
    return Files(out / f"{name}-checkpoints.html", chart)


def _cells(runs: Sequence[StoredRun]) -> list[CellSlots]:
    return cells_of_slots(
        [Slot(replace(Entry.of(run.folder), step=run.record.checkpoint_step), None) for run in runs]
    )
