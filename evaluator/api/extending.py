"""`evaluator extend`: a larger run out of a stored one."""

from dataclasses import replace

from evaluator.engines.interface import Engine
from evaluator.errors import InputError
from evaluator.report.progress import TerminalProgress
from evaluator.runner.advance import Done
from evaluator.runner.execute import execute, require_unsealed
from evaluator.runner.extension import Extension
from evaluator.runner.options import RunOptions
from evaluator.runner.plan import plan_from_run
from evaluator.store.index import RunIndex
from evaluator.util.files import require_writable


def extend(run: str, options: RunOptions, engine: Engine) -> Done:
    require_writable(options.out)
    entry = RunIndex(options.out).find(run)
    folder = entry.folder
    record = entry.folder.read_record()
    if record.generation_hash is None:
        raise InputError(
            f"{folder.path} was generated elsewhere, so it cannot be extended. Give a run made by `run`."
        )
    plan = replace(plan_from_run(folder, options.overrides), checkpoint_step=entry.step)
    extension = Extension(plan, folder)
    if refusal := extension.refusal():
        raise InputError(
            f"{folder.path} cannot be extended so: {refusal}. Undo that, or start anew with `run`."
        )
    if not extension.grown:
        most = plan.eligible_problems or 0
        keys = f"data.subset (up to {most:,}), " if most > record.problems else ""
        keys += "generation.samples, " if plan.contract.generation.do_sample else ""
        raise InputError(
            f"this adds nothing to {folder.path}. Raise with --set: {keys}generation.max_new_tokens."
        )
    require_unsealed([plan], options)
    with engine.in_use():
        [done] = execute([plan], options, engine, TerminalProgress(), extension)
    return done
