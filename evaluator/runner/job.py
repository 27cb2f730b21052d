"""A plan, with the sampler that will carry it out and the calls that it need not make."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from evaluator.engines.interface import Engine, Sampler
from evaluator.runner.plan import Plan
from evaluator.runner.stored_calls import StoredCalls
from evaluator.scoring.rules import ScoringRules


class Job(NamedTuple):
    plan: Plan
    sampler: Sampler
    stored: StoredCalls = StoredCalls()
    facts: Mapping[str, Any] = {}  # the keys of run.json that say where the stored calls are from

    def missing(self, position: int) -> int:
        """Returns how many of a problem's samples the engine has to draw or continue."""
        finished = self.stored.finished.get(self.plan.problems[position].row_id, 0)
        return self.plan.contract.generation.samples - finished

    def tuned(self, tuning: Mapping[str, Any]) -> "Job":
        return self._replace(sampler=self.sampler.tuned(tuning))

    def rules(self) -> ScoringRules:
        contract = self.plan.contract
        return ScoringRules.from_table(
            contract.scoring.model_dump(), self.sampler.conditions.opens_thought, contract.prompt.prefill
        ).changed(corrections=self.plan.corrections)


def prepare_jobs(plans: Sequence[Plan], engine: Engine) -> list[Job]:
    return list(map(Job, plans, engine.prepare([plan.workload for plan in plans])))


def in_running_order(jobs: Mapping[int, Job]) -> dict[int, Job]:
    """Moves each job up behind the earlier ones with which it shares the most, so that nothing starts twice."""
    first: dict[tuple[Hashable, ...], int] = {}

    def place(index: int) -> list[int]:
        key = jobs[index].sampler.engine_key
        return [first.setdefault(key[: depth + 1], index) for depth in range(len(key))]

    return {index: jobs[index] for index in sorted(jobs, key=place)}
