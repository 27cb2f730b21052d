"""Driving an engine over a job's problems, in fixed batches or continuously."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from evaluator.engines.host import Host
from evaluator.engines.protocol import Generate
from evaluator.runner.job import Job
from evaluator.runner.strategies.calls import Attempts, Question
from evaluator.runner.strategies.refinement import Refiner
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


def generate(
    job: Job, host: Host, wanted: Sequence[int], progress: Progress
) -> Generator[Generated, None, None]:
    """A fixed batch is generated whole if any of its positions is wanted."""
    generation, strategy = job.plan.contract.generation, job.plan.contract.strategy
    is_fixed = generation.batching == "fixed"
    refiner = Refiner(
        strategy, generation, job.prompts.encoder, job.reader, job.settings.tuning.max_model_len
    )

    def solve(positions: Sequence[int], ask: Generate) -> Iterator[Attempts]:
        questions = {p: Question(job.plan.problems[p].text, job.prompts.encoded[p]) for p in positions}
        drawn = draw_samples(questions, generation, ask)
        if not is_fixed:
            yield from drawn
            return
        attempts = {position: attempt for done in drawn for position, attempt in done.items()}
        yield refiner.refine(questions, attempts, ask) if strategy.kind == "self_refine" else attempts

    batches = job.plan.batches
    indices = sorted({position // generation.batch_size for position in wanted})
    tasks: list[Sequence[int]] = [batches[index] for index in indices] if is_fixed else [wanted]
    with closing(host.each(tasks, solve, progress.add_tokens)) as results:
        for attempts, seconds in results:
            yield Generated(dict(sorted(attempts.items())), seconds)
