"""Driving an engine over a job's problems, in fixed batches or in continuous windows."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from evaluator.runner.job import Job
from evaluator.runner.strategies.calls import Attempts
from evaluator.runner.strategies.refinement import refine
from evaluator.runner.strategies.sampling import draw_samples


class Progress(Protocol):
    def begin(self, name: str, total: int, done: int, correct: float) -> None: ...

    def add_tokens(self, count: int) -> None:
        """Counts tokens of rows that are still being generated."""

    def advance(self, rows: int, correct: float | None, tokens: int) -> None: ...

    def end(self) -> None: ...


@dataclass(frozen=True)
class Generated:
    """A whole fixed batch, or the problems that a continuous engine has just finished."""

    attempts: Attempts
    seconds: float


def generate(job: Job, wanted: Sequence[int], progress: Progress) -> Generator[Generated, None, None]:
    """Yields each wanted position once. Its batch or window is generated whole, as in an undisturbed run."""
    plan, sampler = job
    generation = plan.contract.generation
    is_fixed, questions = plan.contract.has_fixed_batches, plan.questions
    thinking = job.rules().thought

    def reply_of(output: str) -> str:
        return thinking.split(output)[2]

    def solve(positions: Sequence[int], channel: object) -> Iterator[Attempts]:
        ask = partial(sampler.generate, channel, progress.add_tokens)
        problems = {position: questions[position] for position in positions}
        done = draw_samples(problems, plan.prompt_for, generation, ask)
        if plan.contract.strategy.method.refines:
            done = refine(problems, _gathered(done), plan.contract, sampler.fits, reply_of, ask)
        yield from [_gathered(done)] if is_fixed else done

    size = generation.batch_size if is_fixed else sampler.window
    starts = sorted({position - position % size for position in wanted})
    tasks = [range(len(plan.problems))[start : start + size] for start in starts]
    missing = set(wanted)
    with closing(sampler.scheduler.schedule(tasks, solve)) as results:
        for attempts, seconds in results:
            if new := sorted(missing.intersection(attempts)):
                missing.difference_update(new)
                yield Generated({position: attempts[position] for position in new}, seconds)


def _gathered(done: Iterator[Attempts]) -> Attempts:
    return {position: attempt for attempts in done for position, attempt in attempts.items()}
