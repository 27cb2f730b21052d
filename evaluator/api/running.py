"""`evaluator run`: carrying contracts out, and what follows from their runs."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from evaluator.analysis.comparing.steps import Step, series_of
from evaluator.analysis.comparing.table import Table, build_table
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise
from evaluator.engines.interface import Engine
from evaluator.report.progress import TerminalProgress
from evaluator.runner.execute import Done, FailedCells, execute, plans_of
from evaluator.runner.options import RunOptions
from evaluator.store.index import RunIndex


@dataclass(frozen=True)
class Outcome:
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

    def steps(self) -> dict[str, list[Step]]:
        """Returns each contract's checkpoints, tested against step 0."""
        return series_of(list(map(opened, self.done)))

    def table(self) -> Table:
        return build_table(RunIndex(self.out).groups(self.sweeps))


def carry_out(
    paths: Sequence[Path],
    options: RunOptions,
    engine: Engine,
    on_done: Callable[[Done], None] = lambda done: None,
) -> Outcome:
    """Runs contracts. A failed cell of a sweep stops no other, and is returned as the outcome's failure."""
    finished, failure = [], None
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
    return Outcome(options.out, sorted(finished, key=lambda done: done.position), failure)


def opened(done: Done) -> StoredRun:
    return StoredRun.open(done.folder, done.plan.checkpoint_step)
