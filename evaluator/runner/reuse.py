"""Finding the complete run that a plan would only repeat."""

from collections.abc import Mapping
from pathlib import Path

from evaluator.engines.interface import Engine
from evaluator.runner.plan import Plan
from evaluator.store.folder import RunFolder, readable_runs


def complete_runs(plans: Mapping[int, Plan], out: Path, engine: Engine | None) -> dict[int, RunFolder]:
    """Returns each plan's newest complete run of the same name and hashes, and given an engine, its environment."""
    runs = [(folder, record) for folder, record in readable_runs(out) if folder.is_complete]
    found = {}
    for index, plan in plans.items():
        alike = [run for run in runs if (run[1].contract, run[1].hashes) == (plan.contract.name, plan.hashes)]
        if alike and engine is not None:
            environment = engine.environment(plan.contract)
            alike = [run for run in alike if run[1].environment == environment]
        # A run of the same files under no step serves too, as when Python evaluated the checkpoint.
        at_step = [run for run in alike if run[1].checkpoint_step == plan.checkpoint_step]
        if usable := at_step or [
            run for run in alike if None in (run[1].checkpoint_step, plan.checkpoint_step)
        ]:
            found[index] = usable[-1][0]
    return found
