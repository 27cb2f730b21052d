"""A plan made ready to run on this machine."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evaluator.engines.completion import CompletionReader
from evaluator.engines.environment import describe_environment
from evaluator.engines.hardware import DeviceRequest, choose_device, cpu_lacks
from evaluator.engines.host import require_installed
from evaluator.engines.model_facts import count_parameters
from evaluator.engines.model_files import fetch_weights
from evaluator.engines.protocol import EngineSettings, Tuning
from evaluator.engines.tuning import bytes_needed, require_memory, tune
from evaluator.runner.plan import Plan
from evaluator.runner.prompts import Prompts, prepare_prompts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    plan: Plan
    prompts: Prompts
    settings: EngineSettings
    environment: dict[str, object]

    @cached_property
    def reader(self) -> CompletionReader:
        return CompletionReader(
            self.prompts.tokenizer, self.prompts.end_token_ids, self.plan.contract.generation.stop
        )

    @property
    def determinism(self) -> str:
        if self.plan.contract.generation.batching == "fixed":
            return "fixed_batches"
        return "batch_invariant" if self.settings.tuning.batch_invariant else "none"

    @property
    def overlaps_scoring(self) -> bool:
        return self.settings.device != "cpu"

    def as_stored_in(self, record: Mapping[str, Any]) -> "Job":
        """With the engine tuned as it was for that run, whatever this release would choose."""
        return replace(self, settings=replace(self.settings, tuning=Tuning(**record["tuning"])))


def prepare_jobs(plans: Sequence[Plan], request: DeviceRequest) -> list[Job]:
    """Checks every plan before any runs, the quickest checks first."""
    for plan in plans:
        require_installed(plan.contract.generation.engine)
    all_prompts = [prepare_prompts(plan) for plan in plans]

    device, gpu_memory = choose_device(request), request.gpu_memory
    if device == "cpu":
        if gpu_memory is not None:
            log.warning("--gpu-memory has no effect: this run is on the CPU.")
            gpu_memory = None
        for dtype in sorted(filter(cpu_lacks, {plan.contract.model.dtype for plan in plans})):
            log.warning(
                "This CPU has no %s instructions, so it will be slow. --set model.dtype=float32 is faster.",
                dtype,
            )
    return [_job(plan, prompts, device, gpu_memory) for plan, prompts in zip(plans, all_prompts, strict=True)]


def _job(plan: Plan, prompts: Prompts, device: str, gpu_memory: float | None) -> Job:
    model, generation = plan.contract.model, plan.contract.generation
    folder = fetch_weights(model)
    tuning = tune(plan.contract, prompts.room, prompts.facts, device)
    settings = EngineSettings(
        engine=generation.engine,
        model_folder=folder,
        dtype=model.dtype,
        seed=generation.seed,
        device=device,
        gpu_memory=gpu_memory,
        needed_bytes=bytes_needed(count_parameters(folder), tuning, prompts.facts, model.dtype, device),
        tuning=tuning,
    )
    require_memory(settings)
    return Job(plan, prompts, settings, describe_environment(settings))
