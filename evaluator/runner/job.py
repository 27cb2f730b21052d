"""A plan made ready to run on this machine."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from evaluator.engines.environment import describe_environment
from evaluator.engines.hardware import DeviceRequest, choose_device, cpu_lacks
from evaluator.engines.host import require_installed
from evaluator.engines.model_facts import count_parameters
from evaluator.engines.model_files import fetch_weights
from evaluator.engines.protocol import EngineSettings
from evaluator.engines.sizing import bytes_needed, capacity_for, require_memory
from evaluator.files import require_writable
from evaluator.runner.plan import Plan, make_plan
from evaluator.runner.prompts import Prompts, prepare_prompts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    plan: Plan
    prompts: Prompts
    settings: EngineSettings
    environment: dict[str, object]


def prepare_jobs(
    paths: Sequence[Path], overrides: Mapping[str, object], out: Path, request: DeviceRequest
) -> list[Job]:
    """Checks every contract before any runs, the quickest checks first."""
    require_writable(out)
    plans = [make_plan(path, overrides) for path in paths]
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
    room = [[prompts.room[position] for position in batch] for batch in plan.batches]
    capacity = capacity_for(room, prompts.facts, model.dtype, device)
    settings = EngineSettings(
        engine=generation.engine,
        model_folder=folder,
        dtype=model.dtype,
        seed=generation.seed,
        device=device,
        gpu_memory=gpu_memory,
        needed_bytes=bytes_needed(count_parameters(folder), capacity, prompts.facts, model.dtype, device),
        capacity=capacity,
    )
    require_memory(settings)
    return Job(plan, prompts, settings, describe_environment(settings))
