"""Scoring and storing what an engine generates."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter
from typing import Any

from evaluator.runner.generation import Generated, Progress
from evaluator.runner.job import Job
from evaluator.runner.rows import answer_row
from evaluator.store.writer import RunWriter


class Recorder:
    """Beside a GPU it works in a thread, so the engine need not wait. A CPU engine wants every core."""

    def __init__(self, job: Job, writer: RunWriter, progress: Progress, *, in_background: bool) -> None:
        self._job, self._writer, self._progress = job, writer, progress
        self._thread = ThreadPoolExecutor(1, "recorder") if in_background else None
        self._in_hand: Future[list[dict[str, Any]]] | None = None
        self._waiting: list[Generated] = []

    def add(self, generated: Generated) -> None:
        if self._thread is None:
            self._report(self._store([generated]))
            return
        self._waiting.append(generated)
        # Single rows gather into one part while the thread is busy, up to a batch's worth.
        gathered = sum(len(each.token_ids) for each in self._waiting)
        if (
            self._in_hand is None
            or self._in_hand.done()
            or gathered >= self._job.plan.contract.generation.batch_size
        ):
            self._hand_over(self._thread)

    def close(self) -> None:
        """Stores all that was generated, also when the run is being stopped."""
        if self._thread is not None:
            with self._thread:
                self._hand_over(self._thread)
                self._hand_over(self._thread)

    def _hand_over(self, thread: ThreadPoolExecutor) -> None:
        in_hand, self._in_hand = self._in_hand, None
        if in_hand is not None:
            self._report(in_hand.result())
        waiting, self._waiting = self._waiting, []
        if waiting:
            self._in_hand = thread.submit(self._store, waiting)

    def _store(self, generated: Sequence[Generated]) -> list[dict[str, Any]]:
        started = perf_counter()
        rows = [self._row(position, ids) for each in generated for position, ids in each.token_ids.items()]
        self._writer.add(rows, sum(each.seconds for each in generated))
        self._writer.add_time("score_and_store_seconds", perf_counter() - started)
        return rows

    def _report(self, rows: Sequence[dict[str, Any]]) -> None:
        self._progress.advance(
            len(rows), sum(row["correct"] for row in rows), sum(row["output_tokens"] for row in rows)
        )

    def _row(self, position: int, token_ids: list[int]) -> dict[str, Any]:
        job, generation = self._job, self._job.plan.contract.generation
        completion = job.reader.read(token_ids)
        return answer_row(job.plan.problems[position], completion.text, job.plan.contract.scoring) | {
            "prompt_sha256": job.prompts.hashes[position],
            "batch_index": position // generation.batch_size if generation.batching == "fixed" else None,
            "finish_reason": completion.finish_reason,
            "output_token_ids": completion.token_ids,
            "output_token_ends": completion.token_ends,
            "input_tokens": len(job.prompts.token_ids[position]),
            "output_tokens": len(completion.token_ids),
        }
