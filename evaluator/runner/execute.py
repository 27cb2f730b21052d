"""Carrying contracts out."""

import logging
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from evaluator.differences import differences
from evaluator.engines.hardware import DeviceRequest
from evaluator.engines.host import EngineHost
from evaluator.errors import EngineError
from evaluator.files import require_writable
from evaluator.hashing import value_sha256
from evaluator.runner.generation import Progress, generate
from evaluator.runner.job import Job, prepare_jobs
from evaluator.runner.plan import make_plan
from evaluator.runner.recorder import Recorder
from evaluator.runner.resume import open_run, runs_to_resume
from evaluator.store.folder import RunFolder
from evaluator.store.lock import claimed
from evaluator.store.writer import RunWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunOptions:
    overrides: Mapping[str, object]
    out: Path
    device: DeviceRequest
    fresh: bool = False


def execute(
    paths: Sequence[Path], options: RunOptions, host: EngineHost, progress: Progress
) -> Generator[tuple[int, RunFolder], None, None]:
    """Checks every contract, and then yields each one's index and run as it completes."""
    out = options.out
    require_writable(out)
    plans = [make_plan(path, options.overrides) for path in paths]
    with ExitStack() as locks:
        for name, identity in dict.fromkeys(
            (plan.contract.name, value_sha256(plan.hashes)) for plan in plans
        ):
            locks.enter_context(claimed(out, name, identity))
        prepared = prepare_jobs(plans, options.device)
        # Batch-invariant mode patches torch for the rest of the process, so it goes last.
        order = sorted(
            range(len(prepared)), key=lambda index: prepared[index].settings.tuning.batch_invariant
        )
        jobs = [prepared[index] for index in order]
        resumed = [None for _ in jobs] if options.fresh else runs_to_resume(jobs, out)
        completed: list[RunFolder] = []
        for index, job, folder in zip(order, jobs, resumed, strict=True):
            with open_run(job, out, folder, completed) as writer:
                if not writer.folder.is_complete:
                    _fill(job.as_stored_in(writer.record), host, writer, progress)
                writer.finish()
            completed.append(writer.folder)
            yield index, writer.folder


def _fill(job: Job, host: EngineHost, writer: RunWriter, progress: Progress) -> None:
    name, problems, log_file = job.plan.contract.name, job.plan.problems, writer.folder.log_file
    done = writer.stored_answers()
    wanted = [position for position, problem in enumerate(problems) if problem.row_id not in done]
    if not wanted:
        return

    log.info("%s: %s on %s, logging to %s", name, job.settings.engine, job.settings.device, log_file)
    started = perf_counter()
    effective = host.use(job.settings, log_file)
    if done and (changed := differences(writer.record.get("engine_settings", effective), effective)):
        raise EngineError(
            f"{writer.folder.path} cannot be resumed: the engine now has another {', '.join(changed)}. "
            "Undo that change, or pass --fresh."
        )
    writer.add_time("load_seconds", perf_counter() - started)
    writer.update(status="running", engine_settings=effective)

    progress.begin(name, len(problems), len(done), sum(done.values()))
    try:
        with closing(Recorder(job, writer, progress, in_background=job.overlaps_scoring)) as recorder:
            for generated in generate(job, host, wanted):
                recorder.add(generated)
    finally:
        progress.end()
