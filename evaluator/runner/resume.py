"""Matching plans with the runs that a stopped command left."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evaluator.engines.interface import Engine
from evaluator.runner.plan import Plan
from evaluator.runner.provenance import provenance
from evaluator.store.folder import RunFolder
from evaluator.store.index import Entry
from evaluator.store.record import RunRecord
from evaluator.util.differences import differences

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wanted:
    """A plan on an engine, to hold stored runs against."""

    plan: Plan
    engine: Engine

    @cached_property
    def environment(self) -> dict[str, Any]:
        return self.engine.environment(self.plan.contract)

    def is_named(self, record: RunRecord) -> bool:
        plan = self.plan
        return (record.contract, record.checkpoint_step) == (plan.contract.name, plan.checkpoint_step)

    def differences(self, record: RunRecord, **keys: Any) -> list[str]:
        """Names the hashes, and those of the given keys of run.json, in which a run differs."""
        hashes = self.plan.hashes_with(record.verdicts_sha256)  # Other corrections need no other outputs.
        return list(differences(record.planned_hashes | record.pick(*keys), hashes | keys))


def runs_to_resume(
    wanted: Mapping[int, tuple[Wanted, Mapping[str, Any]]],
    runs: Sequence[Entry],
    may_take: Callable[[Plan, Entry], bool],
) -> dict[int, RunFolder]:
    """Returns each plan's unfinished run, or the one that the same command completed before it was stopped.

    With each plan come the keys of run.json that say how its run begins.
    """
    generated = [
        (each, each.record) for each in runs[::-1] if each.record and each.record.origin == "generated"
    ]
    chosen: dict[int, RunFolder] = {}

    def unlike(at: int, record: RunRecord) -> list[str]:
        each, history = wanted[at]
        return each.differences(
            record, versions=provenance()["versions"], environment=each.environment, **history
        )

    def left_for(at: int, candidates: Sequence[tuple[Entry, RunRecord]]) -> list[tuple[RunFolder, RunRecord]]:
        each = wanted[at][0]
        return [
            (entry.folder, record)
            for entry, record in candidates
            if each.is_named(record) and entry.folder not in chosen.values() and may_take(each.plan, entry)
        ]

    def choose_among(candidates: Sequence[tuple[Entry, RunRecord]]) -> None:
        for at in sorted(wanted, reverse=True):
            for folder, record in left_for(at, candidates):
                if at not in chosen and not unlike(at, record) and not folder.damage():
                    chosen[at] = folder

    # A run that still has parts/ was stopped at the latest while it cleaned up.
    unfinished = [
        (each, record) for each, record in generated if each.is_unfinished or each.folder.parts.exists()
    ]
    choose_among(unfinished)
    earlier = {
        run for each, record in unfinished if each.folder in chosen.values() for run in record.after_runs
    }
    choose_among([(each, record) for each, record in generated if record.run_id in earlier])
    for at in sorted(wanted.keys() - chosen.keys()):
        for folder, record in left_for(at, unfinished)[:1]:
            why = f"it has another {', '.join(keys)}" if (keys := unlike(at, record)) else "it is damaged"
            log.warning("%s is not resumed, as %s. Starting a new run.", folder.path, why)
    return chosen
