"""Storing the rows that a run still lacks."""

import logging
from collections.abc import Sequence
from contextlib import closing
from time import perf_counter

from evaluator.errors import EngineError
from evaluator.runner.generation import Progress, generate, kept, tasks_for
from evaluator.runner.job import Job
from evaluator.runner.recorder import Recorder
from evaluator.runner.strategies.scorers import Scorer
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


def fill(
    job: Job, writer: RunWriter, progress: Progress, scorer: Scorer | None, until: int | None = None
) -> int:
    """Stores every problem, or the first `until` and the rest of their last batch. Returns how many the run has."""
    problems, done = job.plan.problems, writer.stored_scores()
    missing = [position for position, problem in enumerate(problems) if problem.row_id not in done]
    # A run that was stopped may have gaps, and these are closed.
    reached = max(
        (position for position, problem in enumerate(problems) if problem.row_id in done), default=0
    )
    wanted = [position for position in missing if until is None or position < max(until, reached)]
    if not wanted:
        return len(done)
    if not done:  # No rows are stored, so use the current tuning.
        conditions = job.sampler.conditions
        writer.update(**{"tuning": conditions.tuning, "determinism": conditions.determinism, **job.facts})
    if any(map(job.missing, wanted)):
        job = job.tuned(writer.record.tuning) if done else job
        last = max(*tasks_for(job, wanted)[-1], wanted[-1])
        wanted = [position for position in missing if position <= last]
        _start(job, writer, is_resumed=bool(done), is_quiet=until is not None)
    progress.begin(job.plan.title, len(done) + len(wanted), len(done), sum(done.values()))
    try:
        with closing(Recorder(job, writer, progress, scorer)) as recorder:
            for stored in kept(job, wanted):
                recorder.add(stored)
            if any(map(job.missing, wanted)):
                _generate(job, wanted, writer, recorder, progress, has_rows=bool(done or job.stored.finished))
    finally:
        progress.end()
    return len(done) + len(wanted)


def _start(job: Job, writer: RunWriter, *, is_resumed: bool, is_quiet: bool) -> None:
    conditions, log_file = job.sampler.conditions, writer.folder.log_file
    if not is_quiet:
        engine = job.plan.contract.generation.engine
        log.info("%s: %s on %s, logging to %s", job.plan.title, engine, conditions.device, log_file)
    started = perf_counter()
    effective = job.sampler.start(log_file)
    if is_resumed and (changed := writer.record.engine_changes(effective)):
        raise EngineError(
            f"{writer.folder.path} cannot be resumed: the engine now has another {', '.join(changed)}. "
            "Undo that change, or pass --fresh."
        )
    writer.add_time("load_seconds", perf_counter() - started)
    writer.update(status="running", engine_settings=effective, replicas=conditions.replicas)


def _generate(
    job: Job,
    wanted: Sequence[int],
    writer: RunWriter,
    recorder: Recorder,
    progress: Progress,
    *,
    has_rows: bool,
) -> None:
    with closing(generate(job, wanted, progress)) as results:
        for count, generated in enumerate(results):
            if not count:
                _record_observed(job, writer, has_rows=has_rows)
            recorder.add(generated)


def _record_observed(job: Job, writer: RunWriter, *, has_rows: bool) -> None:
    observed, before = job.sampler.observed, writer.record.served_model
    if has_rows and before and (now := observed.get("served_model")) not in (None, before):
        raise EngineError(
            f"{writer.folder.path} cannot be resumed: its replies came from {before}, and now they come from {now}. "
            "Serve the first again, or start a new run with `run --fresh`."
        )
    if observed:
        writer.update(**observed)
