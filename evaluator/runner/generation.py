"""Driving an engine over a job's problems, in fixed batches or continuously."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

from evaluator.engines.host import EngineHost
from evaluator.engines.protocol import Decoding
from evaluator.runner.job import Job


class Progress(Protocol):
    def begin(self, name: str, total: int, done: int, correct: int) -> None: ...

    def advance(self, rows: int, correct: int, tokens: int) -> None: ...

    def end(self) -> None: ...


@dataclass(frozen=True)
class Generated:
    """A whole fixed batch, or the outputs that a continuous engine has just finished."""

    token_ids: dict[int, list[int]]  # by the problem's position
    seconds: float


def generate(job: Job, host: EngineHost, wanted: Sequence[int]) -> Iterator[Generated]:
    """A fixed batch is generated whole if any of its positions is wanted."""
    generation, prompts = job.plan.contract.generation, job.prompts
    should_stop = job.reader.ends_in_stop if generation.stop else None
    decoding = Decoding(generation.max_new_tokens, prompts.end_token_ids, should_stop)
    is_fixed = generation.batching == "fixed"
    batches = job.plan.batches
    indices = sorted({position // generation.batch_size for position in wanted})
    calls: list[Sequence[int]] = [batches[index] for index in indices] if is_fixed else [wanted]
    for positions in calls:
        started = perf_counter()
        done: dict[int, list[int]] = {}
        for finished in host.generate([prompts.token_ids[position] for position in positions], decoding):
            done |= {positions[index]: token_ids for index, token_ids in finished}
            if not is_fixed or len(done) == len(positions):
                yield Generated(dict(sorted(done.items())), perf_counter() - started)
                started, done = perf_counter(), {}
