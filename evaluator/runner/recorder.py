"""Scoring and storing what an engine generates."""

from collections.abc import Sequence
from queue import Queue
from threading import Thread
from time import perf_counter, sleep
from typing import Any

from evaluator.runner.generation import Generated, Progress
from evaluator.runner.job import Job
from evaluator.runner.strategies.calls import Attempt
from evaluator.runner.strategies.scorers import selection_scores
from evaluator.scoring.calls import problem_scores, score_calls
from evaluator.store.writer import RunWriter

_MOST_WAITING = 512
_GATHERING_SECONDS = 0.05
# Once a run has many parts, rows that the engine made within this time share one. A kill loses no more than that.
_MANY_PARTS = 64
_SECONDS_A_PART = 0.1
_MOST_HELD_ROWS = 1024


def overlaps_scoring(job: Job) -> bool:
    return job.sampler.conditions.device != "cpu"


class Recorder:
    """Scores and stores results: in a thread beside a GPU, and inline on a CPU, where the engine needs every core."""

    def __init__(self, job: Job, writer: RunWriter, progress: Progress) -> None:
        self._job = job
        self._writer = writer
        self._progress = progress
        self._rules = job.rules()
        self._is_fixed = job.plan.contract.has_fixed_batches
        self._has_cold_batches = self._is_fixed and not writer.record.stages
        self._waiting: Queue[Generated | None] = Queue(1 if self._is_fixed else _MOST_WAITING)
        self._held: list[dict[str, Any]] = []
        self._held_seconds = 0.0
        self._parts = 0
        self._failure: BaseException | None = None
        self._thread = (
            Thread(target=self._store_each, name="recorder", daemon=True) if overlaps_scoring(job) else None
        )
        if self._thread is not None:
            self._thread.start()

    def add(self, generated: Generated) -> None:
        if self._thread is None:
            self._store([generated])
        else:
            self._waiting.put(generated)
            self._raise_failure()

    def close(self) -> None:
        """Stores all that was generated, also when the run is being stopped."""
        if self._thread is not None:
            self._waiting.put(None)
            self._thread.join()
            self._raise_failure()
        self._write()

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _store_each(self) -> None:
        """Stores results from the queue. After a failure it only empties the queue, so that nothing waits on it."""
        is_open = True
        while is_open:
            taken = [self._waiting.get()]
            if not self._is_fixed:  # Rows that end close together share a part.
                sleep(_GATHERING_SECONDS)
                taken += (self._waiting.get() for _ in range(self._waiting.qsize()))
            is_open = None not in taken
            try:
                if self._failure is None and any(taken):
                    self._store([each for each in taken if each])
            except BaseException as error:  # noqa: BLE001 - It is raised again in the run's own thread.
                self._failure = error

    def _store(self, generated: Sequence[Generated]) -> None:
        started = perf_counter()
        rows = [row for each in generated for item in each.attempts.items() for row in self._rows(*item)]
        self._held += rows
        self._held_seconds += sum(each.seconds for each in generated)
        if (
            self._parts < _MANY_PARTS
            or self._held_seconds >= _SECONDS_A_PART
            or len(self._held) >= _MOST_HELD_ROWS
        ):
            self._write()
        self._writer.add_time("score_and_store_seconds", perf_counter() - started)
        scores = problem_scores(rows, self._job.plan.contract.strategy.method)
        stored = self._job.stored
        kept = sum(stored.tokens[row_id] for row_id in scores if row_id in stored.finished)
        self._progress.advance(
            len(scores), sum(scores.values()), sum(row["output_tokens"] or 0 for row in rows) - kept
        )

    def _write(self) -> None:
        rows = self._held
        seconds = self._held_seconds
        self._held = []
        self._held_seconds = 0.0
        if rows:
            self._writer.add(rows, seconds)
            self._parts += 1

    def _rows(self, position: int, attempt: Attempt) -> list[dict[str, Any]]:
        contract = self._job.plan.contract
        problem = self._job.plan.problems[position]
        generation = contract.generation
        shared = problem.columns() | {
            "batch_index": position // generation.batch_size if self._has_cold_batches else None,
            "refinement_end": attempt.refinement_end,
        }
        completions = [call.completion for call in attempt.calls]
        outputs = [each.text for each in completions]
        logprobs = [each.mean_logprob for each in completions]
        scores = (
            [call.score for call in attempt.calls]
            if contract.strategy.method.refines
            else selection_scores(contract.strategy, self._job.scorer, problem.text, outputs, logprobs)
        )
        rows = [
            {
                **shared,
                "prompt_sha256": completion.prompt_sha256,
                "sample": call.sample,
                "call_index": call.call_index,
                "role": call.role,
                "kept": call.kept,
                "selection_score": score,
                "output": completion.text,
                "finish_reason": completion.finish_reason,
                "output_token_ids": completion.token_ids,
                "output_token_ends": completion.token_ends,
                "mean_logprob": completion.mean_logprob,
                "input_tokens": completion.input_tokens,
                "output_tokens": completion.output_tokens,
                "thinking_tokens": completion.thinking_tokens,
            }
            for call, completion, score in zip(attempt.calls, completions, scores, strict=True)
        ]
        score_calls(rows, self._rules, contract.strategy.method)
        return rows
