"""A plan, with the sampler that will carry it out."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from evaluator.engines.interface import Engine, Sampler
from evaluator.runner.plan import Plan
from evaluator.scoring.rules import ScoringRules


class Job(NamedTuple):
    plan: Plan
    sampler: Sampler

    def rules(self) -> ScoringRules:
        contract = self.plan.contract
        return ScoringRules.from_table(
            contract.scoring.model_dump(), self.sampler.conditions.opens_thought, contract.prompt.prefill
        )


def prepare_jobs(plans: Sequence[Plan], engine: Engine) -> list[Job]:
    return list(map(Job, plans, engine.prepare([plan.workload for plan in plans])))


def in_running_order(jobs: Mapping[int, Job]) -> dict[int, Job]:
    """Moves each job up behind the earlier ones with which it shares the most, so that nothing starts twice."""
    first: dict[tuple[Hashable, ...], int] = {}

    def place(index: int) -> list[int]:
        sharing = jobs[index].sampler.sharing
        return [first.setdefault(sharing[: depth + 1], index) for depth in range(len(sharing))]

    return {index: jobs[index] for index in sorted(jobs, key=place)}
