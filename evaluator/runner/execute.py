"""Carrying contracts out: generate a batch, score it, store it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from time import perf_counter
from typing import Any, Protocol

from evaluator.engines.completion import Completion, CompletionReader
from evaluator.engines.host import EngineHost
from evaluator.engines.protocol import Decoding
from evaluator.hashing import text_sha256
from evaluator.runner.job import Job
from evaluator.runner.resume import open_run
from evaluator.runner.rows import answer_row
from evaluator.store.folder import RunFolder
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


class Progress(Protocol):
    def begin(self, name: str, total: int, done: int, correct: int) -> None: ...

    def advance(self, rows: int, correct: int, tokens: int) -> None: ...

    def end(self) -> None: ...


def execute(jobs: Sequence[Job], out: Path, progress: Progress) -> Iterator[RunFolder]:
    """Yields each run as it completes."""
    with closing(EngineHost()) as host:
        for job in jobs:
            with open_run(job, out) as writer:
                _generate(job, host, writer, progress)
                writer.finish()
            yield writer.folder


def _generate(job: Job, host: EngineHost, writer: RunWriter, progress: Progress) -> None:
    contract, problems, prompts = job.plan.contract, job.plan.problems, job.prompts
    done = writer.stored_answers()
    if len(done) == len(problems):
        return

    log.info(
        "%s: %s on %s, logging to %s",
        contract.name,
        job.settings.engine,
        job.settings.device,
        writer.folder.log_file,
    )
    started = perf_counter()
    effective = host.use(job.settings, writer.folder.log_file)
    writer.add_time("load_seconds", perf_counter() - started)
    writer.update(status="running", engine_settings=effective)

    stop = contract.generation.stop
    reader = CompletionReader(prompts.tokenizer.decode, prompts.end_token_ids, stop)
    decoding = Decoding(
        contract.generation.max_new_tokens, prompts.end_token_ids, reader.ends_in_stop if stop else None
    )
    progress.begin(contract.name, len(problems), len(done), sum(done.values()))
    try:
        for batch_index, batch in enumerate(job.plan.batches):
            if problems[batch[0]].row_id in done:
                continue
            started = perf_counter()
            generated = host.generate([prompts.token_ids[position] for position in batch], decoding)
            generated_at = perf_counter()
            rows = [
                _row(job, position, batch_index, reader.read(token_ids))
                for position, token_ids in zip(batch, generated, strict=True)
            ]
            writer.add(rows, generated_at - started)
            writer.add_time("score_and_store_seconds", perf_counter() - generated_at)
            progress.advance(
                len(rows), sum(row["correct"] for row in rows), sum(row["output_tokens"] for row in rows)
            )
    finally:
        progress.end()


def _row(job: Job, position: int, batch_index: int, completion: Completion) -> dict[str, Any]:
    return answer_row(job.plan.problems[position], completion.text, job.plan.contract.scoring) | {
        "prompt_sha256": text_sha256(job.prompts.texts[position]),
        "batch_index": batch_index,
        "finish_reason": completion.finish_reason,
        "output_token_ids": completion.token_ids,
        "output_token_ends": completion.token_ends,
        "input_tokens": len(job.prompts.token_ids[position]),
        "output_tokens": len(completion.token_ids),
    }
