"""A plan, with the sampler that will carry it out and the calls that it need not make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from evaluator.engines.interface import Engine, Sampler
from evaluator.runner.plan import Plan
from evaluator.runner.stored_calls import StoredCalls, calls_in
from evaluator.runner.strategies.scorers import Scorer
from evaluator.scoring.rules import ScoringRules
from evaluator.store.folder import RunFolder

_OF_OUTPUTS = (
    *("device", "determinism", "environment", "tuning", "engine_settings", "replicas", "served_model"),
    *("keys_not_applied", "kept_tokens", "may_differ_from_cold_run", "stages"),
)


class Job(NamedTuple):
    plan: Plan
    sampler: Sampler
    stored: StoredCalls = StoredCalls()
    facts: Mapping[str, Any] = {}  # the keys of run.json that say where the stored calls are from
    scorer: Scorer | None = None

    def missing(self, position: int) -> int:
        """Returns how many of a problem's samples the engine has to draw or continue."""
        finished = self.stored.finished.get(self.plan.problems[position].row_id, 0)
        return self.plan.contract.generation.samples - finished

    def tuned(self, tuning: Mapping[str, Any]) -> "Job":
        return self._replace(sampler=self.sampler.tuned(tuning))

    def is_same_under(self, tuning: Mapping[str, Any]) -> bool:
        """Returns whether another tuning would give the outputs that its own gives."""
        conditions = self.sampler.conditions
        return (
            tuning == conditions.tuning
            or self.plan.contract.is_independent_of_batches(conditions.device)
            or self.sampler.has_same_numerics(tuning)
        )

    def with_outputs_of(self, folder: RunFolder) -> "Job":
        """Returns it with all the calls of a run that has its `outputs_key`, and with that run's generating time."""
        record, stored = folder.read_record(), calls_in(folder)
        facts = record.pick(*record.model_fields_set.intersection(_OF_OUTPUTS)) | {
            "source_run_id": record.run_id
        }
        seconds = folder.generate_seconds() / len(stored.finished)
        return self._replace(stored=replace(stored, seconds=seconds), facts=facts)

    def rules(self) -> ScoringRules:
        contract = self.plan.contract
        return ScoringRules.from_table(
            contract.scoring.model_dump(), self.sampler.conditions.opens_thought, contract.prompt.prefill
        ).changed(corrections=self.plan.corrections)


def prepare_jobs(plans: Sequence[Plan], engine: Engine) -> list[Job]:
    return list(map(Job, plans, engine.prepare([plan.workload for plan in plans])))
