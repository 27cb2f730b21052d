"""Driving an engine over a job's problems, in fixed batches or continuously."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from evaluator.engines.interface import Generate
from evaluator.runner.job import Job
from evaluator.runner.strategies.calls import Attempts
from evaluator.runner.strategies.refinement import refine
from evaluator.runner.strategies.sampling import draw_samples


class Progress(Protocol):
    def begin(self, name: str, total: int, done: int, correct: int) -> None: ...

    def add_tokens(self, count: int) -> None:
        """Counts tokens of rows that are still being generated."""

    def advance(self, rows: int, correct: int | None, tokens: int) -> None: ...

    def end(self) -> None: ...


@dataclass(frozen=True)
class Generated:
    """A whole fixed batch, or the problems that a continuous engine has just finished."""

    attempts: Attempts
    seconds: float


def generate(job: Job, wanted: Sequence[int], progress: Progress) -> Generator[Generated, None, None]:
    """A fixed batch is generated whole if any of its positions is wanted."""
    plan, sampler = job
    generation = plan.contract.generation
    is_fixed = generation.batching == "fixed"

    def solve(positions: Sequence[int], ask: Generate) -> Iterator[Attempts]:
        problems = {position: plan.problems[position].text for position in positions}
        drawn = draw_samples(problems, plan.prompt_for, generation, ask)
        if not is_fixed:
            yield from drawn
            return
        attempts = {position: attempt for done in drawn for position, attempt in done.items()}
        if plan.contract.strategy.kind == "self_refine":
            attempts = refine(problems, attempts, plan.contract, sampler.fits, ask)
        yield attempts

    batches = plan.batches
    indices = sorted({position // generation.batch_size for position in wanted})
    tasks: list[Sequence[int]] = [batches[index] for index in indices] if is_fixed else [wanted]
    with closing(sampler.each(tasks, solve, progress.add_tokens)) as results:
        for attempts, seconds in results:
            yield Generated(dict(sorted(attempts.items())), seconds)
