"""Checking workloads against the machine and their models, and sizing a backend for each."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evaluator.contract.schema import Contract
from evaluator.engines.interface import Workload
from evaluator.engines.local.backend import EngineSettings
from evaluator.engines.local.host import Host
from evaluator.engines.local.model.files import fetch_description
from evaluator.engines.local.model.prompts import Prompts, prepare_prompts
from evaluator.engines.local.model.tokenizer import shared_tokenizer
from evaluator.engines.local.model.weights import Weights
from evaluator.engines.local.sampler import LocalSampler
from evaluator.engines.local.sizing.hardware import OLDEST_CARD
from evaluator.engines.local.sizing.machine import Machine
from evaluator.engines.local.sizing.memory import gib, has_memory, plan_memory, require_memory
from evaluator.engines.local.sizing.tuning import is_batch_invariant, tune
from evaluator.errors import EngineError, InputError

log = logging.getLogger(__name__)


def prepare_samplers(workloads: Sequence[Workload], host: Host) -> list[LocalSampler]:
    """Checks every workload before any runs, the quickest checks first."""
    for workload in workloads:
        host.require_installed(
            workload.contract.generation.engine, has_adapter=workload.contract.model.adapter is not None
        )
    machine = host.machine()
    for workload in workloads:
        require_dtype(workload.contract, machine)
    samplers = [
        make_sampler(workload, prompts, host.weights(workload.contract.model), machine, host)
        for workload, prompts in zip(workloads, prepare_models(workloads, host, machine), strict=True)
    ]
    if machine.device == "cpu" and host.request.gpu_memory is not None:
        log.warning("--gpu-memory has no effect: this run is on the CPU.")
    unaided = {
        sampler.settings.dtype for sampler in samplers if not sampler.settings.tuning.widens_linear_layers
    }
    for dtype in sorted(unaided & machine.lacking_dtypes):
        log.warning(
            "This device has no %s instructions, so it will be slow. Given the memory, "
            "--set model.dtype=float32 is faster.",
            dtype,
        )
    return samplers


def prepare_models(workloads: Sequence[Workload], host: Host, machine: Machine) -> list[Prompts]:
    """Reads all of each model but its weights, and tokenizes while the host imports the first engine."""
    cards = machine.tensor_parallel
    for workload in workloads:
        if cards > 1 and (engine := workload.contract.generation.engine) != "vllm":
            raise InputError(
                f"--tensor-parallel needs vLLM, and {workload.source} uses {engine}. Leave it out."
            )
    folders = [fetch_description(workload.contract.model) for workload in workloads]
    all_facts = list(map(host.facts, folders))
    for facts in all_facts:
        if facts.heads % cards:
            raise InputError(
                f"--tensor-parallel is {cards}, and the model has {facts.heads} attention heads. "
                "Give a number that divides them."
            )
    first = workloads[0].contract
    host.prepare(first.generation.engine, batch_invariant=is_batch_invariant(first, all_facts[0], machine))
    return list(map(prepare_prompts, workloads, map(shared_tokenizer, folders), all_facts))


def require_dtype(contract: Contract, machine: Machine) -> None:
    """Refuses a card or a dtype that vLLM cannot use, before any download."""
    if contract.generation.engine != "vllm" or machine.compute_capability is None:
        return
    major, minor = machine.compute_capability
    card = f"{machine.environment['device_name']} (compute capability {major}.{minor})"
    if machine.compute_capability < OLDEST_CARD:
        raise EngineError(
            f"vLLM does not run on {card}. Pass --set generation.engine=transformers --device cpu."
        )
    if contract.model.dtype in machine.lacking_dtypes:
        raise InputError(
            f"model.dtype is {contract.model.dtype}, which {card} lacks. Pass --set model.dtype=float16. "
            "It rounds differently, so compare only with other float16 runs."
        )


def make_sampler(
    workload: Workload, prompts: Prompts, weights: Weights, machine: Machine, host: Host
) -> LocalSampler:
    contract = workload.contract
    share = host.request.gpu_memory
    settings = engine_settings(contract, prompts, weights, machine, share)
    if settings.uses_gpu_adapter_kernels and contract.model.dtype == "float32":
        raise InputError(
            f"{workload.source}: on a GPU, vLLM applies an adapter only in 16 bits. "
            "Set model.dtype to bfloat16, or generation.engine to transformers."
        )
    require_fit(contract, prompts, weights, machine, settings)
    if contract.generation.batching == "continuous":
        idle = engine_settings(
            contract, prompts, weights, replace(machine, free_bytes=machine.total_bytes), share
        )
        if idle != settings:
            log.warning(
                "Only %s of memory are free, so %s gets a smaller engine than on an idle machine. "
                "It resumes and replays exactly, but a new run with more memory can round differently.",
                *(gib(machine.free_bytes), contract.name),
            )
    has_adapter = contract.model.adapter is not None
    environment = machine.environment_for(contract.generation.engine, has_adapter=has_adapter)
    return LocalSampler(workload, prompts, settings, environment, host)


def engine_settings(
    contract: Contract, prompts: Prompts, weights: Weights, machine: Machine, gpu_memory: float | None
) -> EngineSettings:
    model = contract.model
    facts = prompts.facts
    share = None if machine.device == "cpu" else gpu_memory
    tuning = tune(contract, prompts.room, facts, machine, weights, share, prompts.padding)
    # Other families derive tensors from their weights as they load, which a reload might leave stale.
    can_reload = facts.has_only_full_attention and model.adapter is None
    return EngineSettings(
        engine=contract.generation.engine,
        architecture=(can_reload and weights.architecture)
        or f"{model.id}@{model.weights_revision or model.revision}",
        model_folder=weights.folder,
        model_revision=str(model.revision),
        dtype=str(model.dtype),
        device=machine.device,
        memory=plan_memory(weights, tuning, facts, str(model.dtype), machine, share),
        tuning=tuning,
        tensor_parallel=machine.tensor_parallel,
    )


def require_fit(
    contract: Contract, prompts: Prompts, weights: Weights, machine: Machine, settings: EngineSettings
) -> None:
    """Refuses settings that need too much memory. Each remedy that it names has been tried on the rules."""
    generation = contract.generation

    def fits_with(**keys: Any) -> bool:
        changed = contract.model_copy(update={"generation": generation.model_copy(update=keys)})
        saved = generation.max_new_tokens - changed.generation.max_new_tokens
        shorter = replace(prompts, room=[max(1, tokens - saved) for tokens in prompts.room])
        return has_memory(engine_settings(changed, shorter, weights, machine, settings.memory.share))

    remedies = []
    if not has_memory(settings):
        if lowered := [key for key in ("batch_size", "max_new_tokens") if fits_with(**{key: 1})]:
            remedies.append("lower " + " or ".join(f"generation.{key}" for key in lowered))
        if generation.engine == "vllm" and fits_with(batching="continuous"):
            remedies.append("pass --set generation.batching=continuous")
    require_memory(settings, settings.tuning.kv_cache_bytes, remedies)
