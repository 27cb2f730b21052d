"""Scoring and storing what an engine generates."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter
from typing import Any

from evaluator.runner.generation import Generated, Progress
from evaluator.runner.job import Job
from evaluator.runner.rows import problem_columns
from evaluator.runner.strategies.calls import Attempt
from evaluator.runner.strategies.scorers import Scorer, selection_scores
from evaluator.scoring.calls import score_calls
from evaluator.store.writer import RunWriter


def overlaps_scoring(job: Job) -> bool:
    return job.sampler.conditions.device != "cpu"


class Recorder:
    """Beside a GPU it works in a thread, so the engine need not wait. A CPU engine wants every core."""

    def __init__(self, job: Job, writer: RunWriter, progress: Progress, scorer: Scorer | None) -> None:
        self._job, self._writer, self._progress, self._scorer = job, writer, progress, scorer
        self._thread = ThreadPoolExecutor(1, "recorder") if overlaps_scoring(job) else None
        self._rules = job.rules()
        self._in_hand: Future[None] | None = None
        self._waiting: list[Generated] = []

    def add(self, generated: Generated) -> None:
        if self._thread is None:
            self._store([generated])
            return
        self._waiting.append(generated)
        # Single rows gather into one part while the thread is busy, up to a batch's worth.
        gathered = sum(len(each.attempts) for each in self._waiting)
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
            in_hand.result()
        waiting, self._waiting = self._waiting, []
        if waiting:
            self._in_hand = thread.submit(self._store, waiting)

    def _store(self, generated: Sequence[Generated]) -> None:
        started = perf_counter()
        rows = [row for each in generated for item in each.attempts.items() for row in self._rows(*item)]
        self._writer.add(rows, sum(each.seconds for each in generated))
        self._writer.add_time("score_and_store_seconds", perf_counter() - started)
        verdicts = [row["correct"] for row in rows if row["selected"]]
        self._progress.advance(len(verdicts), sum(verdicts), sum(row["output_tokens"] or 0 for row in rows))

    def _rows(self, position: int, attempt: Attempt) -> list[dict[str, Any]]:
        contract, problem = self._job.plan.contract, self._job.plan.problems[position]
        generation = contract.generation
        shared = problem_columns(problem) | {
            "batch_index": position // generation.batch_size if contract.has_fixed_batches else None,
            "refinement_end": attempt.refinement_end,
        }
        completions = [call.completion for call in attempt.calls]
        outputs, logprobs = [each.text for each in completions], [each.mean_logprob for each in completions]
        scores = selection_scores(contract.strategy, self._scorer, problem.text, outputs, logprobs)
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
        score_calls(rows, self._rules, contract.strategy.kind)
        return rows
