"""`evaluator run`: carrying contracts out, and what follows from their runs."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from evaluator.analysis.comparing.steps import Step
from evaluator.analysis.comparing.table import Table, build_table
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise
from evaluator.api.files import PathLike
from evaluator.api.steps import ShownSteps, show_jobs, steps_files
from evaluator.engines.interface import Engine
from evaluator.report.progress import TerminalProgress
from evaluator.report.table import terminal_blocks
from evaluator.runner.advance import Done
from evaluator.runner.execute import FailedCells, execute, plans_of
from evaluator.runner.options import RunOptions
from evaluator.store.grouping import cells_named
from evaluator.store.index import RunIndex


@dataclass(frozen=True)
class CommandRuns:
    """The runs of one command, in the order that was asked for."""

    out: Path
    done: list[Done]
    failure: FailedCells | None

    @property
    def sweeps(self) -> list[str]:
        names = [each.plan.place.name for each in self.done if each.plan.place]
        return list(dict.fromkeys([*names, *(self.failure.sweeps if self.failure else ())]))

    def summaries(self) -> list[Summary]:
        return [summarise(opened(each)) for each in self.done]

    def show_steps(self, chart: PathLike | None) -> ShownSteps:
        """Returns the tables of a command with --checkpoints, and writes its page and its chart."""
        jobs = [opened(each) for each in self.done if not each.plan.place]
        shown = show_jobs(jobs, self.out, chart) if jobs else ShownSteps([], [])
        if self.sweeps:
            table = self.table()
            steps_files(self.out, self.sweeps[0], chart).write_table(table)
            shown.steps.extend(Step(summarise(opened(each))) for each in self.done if each.plan.place)
            shown.blocks.extend(terminal_blocks(table))
        return shown

    def table(self) -> Table:
        index = RunIndex(self.out)
        return build_table([cell for sweep in self.sweeps for cell in cells_named(index, sweep)])


def carry_out(
    paths: Sequence[Path],
    options: RunOptions,
    engine: Engine,
    on_done: Callable[[Done], None] = lambda done: None,
) -> CommandRuns:
    """Runs contracts. A failed cell of a sweep stops no other, and is returned as the outcome's failure."""
    finished = []
    failure = None
    with (
        engine.in_use(),
        closing(execute(plans_of(paths, options), options, engine, TerminalProgress())) as runs,
    ):
        try:
            for done in runs:
                finished.append(done)
                on_done(done)
        except FailedCells as error:
            failure = error
    return CommandRuns(options.out, sorted(finished, key=lambda done: done.position), failure)


def opened(done: Done) -> StoredRun:
    return StoredRun.open(done.folder, done.plan.checkpoint_step)
