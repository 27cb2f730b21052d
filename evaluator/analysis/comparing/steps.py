"""The runs of one contract over a training job's checkpoints."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaluator.analysis.comparing.table import Table
from evaluator.analysis.json_form import inline, optional
from evaluator.analysis.statistics.paired_test import PairedTest, paired_test, with_holm
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise


@dataclass(frozen=True)
class Step:
    summary: Summary = inline(Summary)
    against_step_0: PairedTest | None = optional()
    same_outputs_as_step_0: bool | None = optional()  # though its files are others
    against_first_step: PairedTest | None = optional()  # where there is no step 0


def against_start(runs: Sequence[StoredRun]) -> list[Step]:
    """Tests each later step against the first, with Holm's correction over all of them."""
    first, *later = runs
    start = first.record
    if len({(run.record.data_hash, run.record.scoring_hash) for run in runs}) > 1:
        return list(map(_step, runs))
    tests = with_holm([paired_test(first.scores, run.scores) for run in later])
    if start.checkpoint_step != 0:
        return [
            replace(_step(run), against_first_step=test)
            for run, test in zip(runs, [None, *tests], strict=True)
        ]
    same = [
        run.record.outputs_digest == start.outputs_digest
        and run.record.generation_hash != start.generation_hash
        for run in later
    ]
    return list(map(_step, runs, [None, *tests], [None, *same]))


def series_of(runs: Sequence[StoredRun]) -> dict[str, list[Step]]:
    """Returns each name's runs in the order of their steps."""
    named = defaultdict(list)
    for run in runs:
        named[run.record.contract].append(run)
    return {
        name: against_start(sorted(steps, key=lambda run: run.record.checkpoint_step or 0))
        for name, steps in named.items()
    }


def are_steps(runs: Sequence[StoredRun]) -> bool:
    """Returns whether runs are nothing but steps of jobs, and several of some."""
    places = {(run.record.contract, run.record.checkpoint_step) for run in runs}
    return len(runs) == len(places) > len(dict(places)) and all(step is not None for _, step in places)


def _step(run: StoredRun, test: PairedTest | None = None, is_same: bool | None = None) -> Step:
    return Step(summarise(run), test, is_same)


def curves_in(table: Table) -> dict[str, list[Step]] | None:
    """Returns the series, if a table is only the whole runs of jobs' steps."""
    runs = list(table.counted.values())
    is_whole = all(
        cell.status == "missing" or (cell.status == "complete" and not cell.stopped_at)
        for cell in table.cells
    )
    return (
        series_of(runs)
        if is_whole and all(len(run.members) == 1 for run in runs) and are_steps(runs)
        else None
    )


def steps_in(table: Table) -> dict[str, list[Step]] | None:
    """As `curves_in`, if the table is no more than one job's steps, tested against the first."""
    records = [run.record for run in table.counted.values()]
    is_plain = len(table.columns) == 1 and len(records) == len(table.rows) and table.baseline == table.rows[0]
    is_one_job = len({(record.contract, record.data_hash) for record in records}) == 1
    return curves_in(table) if is_plain and is_one_job else None
