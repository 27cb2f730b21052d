"""A plan, with the sampler that will carry it out and the calls that it need not make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from evaluator.engines.interface import Engine, RewardModel, Sampler
from evaluator.runner.plan import Plan
from evaluator.runner.stored_calls import StoredCalls, calls_in
from evaluator.runner.strategies.scorers import Scorer
from evaluator.scoring.rules import ScoringRules
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord, Stage

# The keys of run.json that say how its outputs were made.
_OF_OUTPUTS = (
    *("device", "determinism", "environment", "tuning", "engine_settings", "replicas", "served_model"),
    *("keys_not_applied", "kept_tokens", "may_differ_from_cold_run", "stages"),
)


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """Where a job's stored calls are from."""

    source: RunRecord | None = None
    copied_keys: Sequence[str] = ()  # of the source's record, which hold for the new run too
    kept_tokens: int | None = None  # of an extension
    stages: Sequence[Stage] = ()
    may_differ_from_cold_run: bool = False

    def record_keys(self) -> dict[str, Any]:
        """Returns the keys of run.json that say so."""
        keys: dict[str, Any] = {}
        if self.source:
            keys |= self.source.pick(*self.copied_keys)
            keys["source_run_id"] = self.source.run_id
        if self.source and self.kept_tokens is not None:
            keys["extended_from"] = self.source.run_id
            keys["kept_tokens"] = self.kept_tokens
        if self.stages:
            keys["stages"] = list(self.stages)
        if self.may_differ_from_cold_run:
            keys["may_differ_from_cold_run"] = True
        return keys


@dataclass(frozen=True)
class Job:
    plan: Plan
    sampler: Sampler
    scorer: Scorer | None = None
    reward_model: RewardModel | None = None
    stored: StoredCalls = field(default_factory=StoredCalls)
    lineage: Lineage = field(default_factory=Lineage)

    def calls_to_make(self, position: int) -> int:
        """Returns how many of a problem's samples the engine has to draw or continue."""
        finished = self.stored.finished.get(self.plan.problems[position].row_id, 0)
        return self.plan.contract.generation.samples - finished

    def tuned(self, tuning: Mapping[str, Any]) -> Self:
        return replace(self, sampler=self.sampler.tuned(tuning))

    def is_same_under(self, tuning: Mapping[str, Any]) -> bool:
        """Returns whether another tuning would give the same outputs as the job's own."""
        conditions = self.sampler.conditions
        return (
            tuning == conditions.tuning
            or self.plan.contract.is_independent_of_batches(conditions.device)
            or self.sampler.has_same_numerics(tuning)
        )

    def with_outputs_of(self, folder: RunFolder) -> Self:
        """Returns the job with all the calls, and the generating time, of a run that has the same `outputs_key`."""
        record = folder.read_record()
        stored = calls_in(folder)
        seconds = folder.generate_seconds() / len(stored.finished)
        copied_keys = [key for key in _OF_OUTPUTS if key in record.model_fields_set]
        return replace(
            self,
            stored=replace(stored, seconds=seconds),
            lineage=Lineage(source=record, copied_keys=copied_keys),
        )

    def rules(self) -> ScoringRules:
        contract = self.plan.contract
        rules = ScoringRules.from_table(
            contract.scoring.model_dump(), self.sampler.conditions.opens_thought, contract.prompt.prefill
        )
        return rules.changed(corrections=self.plan.corrections)


def prepare_jobs(plans: Sequence[Plan], engine: Engine) -> list[Job]:
    return list(map(Job, plans, engine.prepare([plan.workload for plan in plans])))
