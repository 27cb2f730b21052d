"""Whether a stored run is the same run as a planned one, for reusing and resuming alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evaluator.runner.plan import Plan
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord
from evaluator.util.differences import differences


@dataclass(frozen=True)
class Identity:
    """A plan's name, step and hashes, and any other keys of run.json that must be equal."""

    plan: Plan
    keys: Mapping[str, Any]

    def is_named(self, record: RunRecord) -> bool:
        return (record.contract, record.checkpoint_step) == (
            self.plan.contract.name,
            self.plan.checkpoint_step,
        )

    def differences(self, record: RunRecord) -> list[str]:
        return list(differences(record.hashes | record.pick(*self.keys), {**self.plan.hashes, **self.keys}))

    def has_labels_of(self, folder: RunFolder) -> bool:
        """Returns whether a run has the plan's subjects and levels, which are in no hash."""
        with folder.reading():
            stored = folder.scan().filter("selected").select("row_id", "subject", "level").collect().rows()
        return stored == [(problem.row_id, problem.subject, problem.level) for problem in self.plan.problems]
