"""Driving an engine over a job's problems, in fixed batches or in continuous windows."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Protocol

from evaluator.runner.job import Job
from evaluator.runner.strategies.calls import Attempts
from evaluator.runner.strategies.refinement import refine
from evaluator.runner.strategies.sampling import draw_samples

_KEPT_TOKENS_AT_ONCE = 1 << 21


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


def tasks_for(job: Job, wanted: Sequence[int]) -> list[list[int]]:
    """Returns the batches or windows that hold the wanted positions.

    Each has as many calls as a whole batch of a new run, so one whose problems are partly stored has more of them.
    """
    contract = job.plan.contract
    chosen = set(wanted)
    size = contract.generation.batch_size if contract.has_fixed_batches else job.sampler.window
    tasks: list[list[int]] = []
    room = 0
    for position in range(len(job.plan.problems)):
        if calls := job.calls_to_make(position):
            if calls > room:
                tasks.append([])
                room = size * contract.generation.samples
            tasks[-1].append(position)
            room -= calls
    return [task for task in tasks if not chosen.isdisjoint(task)]


def kept_attempts(job: Job, wanted: Sequence[int]) -> Iterator[Generated]:
    """Yields the wanted positions that are stored whole, and need no engine."""
    contract = job.plan.contract
    positions = [position for position in wanted if not job.calls_to_make(position)]
    size = max(1, _KEPT_TOKENS_AT_ONCE // (contract.calls_per_problem * contract.generation.max_new_tokens))
    for start in range(0, len(positions), size):
        attempts = _stored(job, positions[start : start + size])
        yield Generated(attempts, job.stored.seconds * len(attempts))


def generate_attempts(
    job: Job, wanted: Sequence[int], progress: Progress
) -> Generator[Generated, None, None]:
    """Yields once each wanted position that needs the engine. Its batch or window is generated whole."""
    plan = job.plan
    sampler = job.sampler
    generation = plan.contract.generation
    is_fixed = plan.contract.has_fixed_batches
    questions = plan.questions
    thinking = job.rules().thought

    def reply_of(output: str) -> str:
        _, _, reply = thinking.split(output)
        return reply

    def solve(positions: Sequence[int], channel: object) -> Iterator[Attempts]:
        ask = partial(sampler.complete, channel, progress.add_tokens)
        problems = {position: questions[position] for position in positions}
        done = draw_samples(
            problems, plan.prompt_for, generation, ask, _stored(job, positions), job.stored.continues
        )
        if plan.contract.strategy.method.refines:
            done = refine(problems, _gathered(done), plan.contract, sampler.fits, reply_of, ask, job.scorer)
        yield from [_gathered(done)] if is_fixed else done

    missing = set(wanted)
    with closing(sampler.scheduler.schedule(tasks_for(job, wanted), solve)) as results:
        for attempts, seconds in results:
            if new := sorted(missing.intersection(attempts)):
                missing.difference_update(new)
                yield Generated({position: attempts[position] for position in new}, seconds)


def every_attempt(job: Job, count: int, progress: Progress) -> Generator[Attempts, None, None]:
    """Yields the calls of the first problems, for a command that stores nothing."""
    progress.begin(job.plan.contract.name, count, 0, 0)
    try:
        for generated in chain(
            kept_attempts(job, range(count)), generate_attempts(job, range(count), progress)
        ):
            calls = (call for attempt in generated.attempts.values() for call in attempt.calls)
            progress.advance(
                len(generated.attempts), None, sum(each.completion.output_tokens or 0 for each in calls)
            )
            yield generated.attempts
    finally:
        progress.end()


def _stored(job: Job, positions: Sequence[int]) -> Attempts:
    places = {
        row_id: at for at in positions if (row_id := job.plan.problems[at].row_id) in job.stored.finished
    }
    attempts = job.stored.read(list(places)) if places else {}
    return {position: attempts[row_id] for row_id, position in places.items()}


def _gathered(done: Iterator[Attempts]) -> Attempts:
    return {position: attempt for attempts in done for position, attempt in attempts.items()}
