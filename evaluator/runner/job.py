"""A plan, with the sampler that will carry it out."""

from collections.abc import Sequence
from typing import NamedTuple

from evaluator.engines.interface import Engine, Sampler
from evaluator.runner.plan import Plan


class Job(NamedTuple):
    plan: Plan
    sampler: Sampler


def prepare_jobs(plans: Sequence[Plan], engine: Engine) -> list[Job]:
    return list(map(Job, plans, engine.prepare([plan.workload for plan in plans])))
