"""Checking workloads against the machine and their models, and sizing a backend for each."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from evaluator.contract.schema import Contract
from evaluator.engines.interface import Workload
from evaluator.engines.local.backend import EngineSettings
from evaluator.engines.local.environment import Machine
from evaluator.engines.local.hardware import OLDEST_CARD
from evaluator.engines.local.host import Host
from evaluator.engines.local.memory import plan_memory, require_memory
from evaluator.engines.local.model_files import fetch_description
from evaluator.engines.local.prompts import Prompts, prepare_prompts
from evaluator.engines.local.sampler import LocalSampler
from evaluator.engines.local.tokenizer import shared_tokenizer
from evaluator.engines.local.tuning import is_batch_invariant, tune
from evaluator.engines.local.weights import Weights
from evaluator.errors import EngineError, InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LocalEngine:
    """vLLM or transformers, as each contract says, on a host that the caller opens and closes."""

    host: Host

    def prepare(self, workloads: Sequence[Workload]) -> list[LocalSampler]:
        """Checks every workload before any runs, the quickest checks first."""
        host, request = self.host, self.host.request
        for workload in workloads:
            if request.uses_ray and workload.contract.generation.batching != "fixed":
                raise InputError(
                    f'{workload.source}: replicas share out fixed batches. Set generation.batching to "fixed".'
                )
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
        if machine.device == "cpu" and request.gpu_memory is not None:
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
    """vLLM would refuse only once the weights are downloaded. torch alone emulates what a card lacks."""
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
    model, generation = workload.contract.model, workload.contract.generation
    gpu_memory = None if machine.device == "cpu" else host.request.gpu_memory
    tuning = tune(workload.contract, prompts.room, prompts.facts, machine, weights)
    settings = EngineSettings(
        engine=generation.engine,
        model_folder=weights.folder,
        dtype=model.dtype,
        seed=generation.seed,
        device=machine.device,
        memory=plan_memory(weights, tuning, prompts.facts, model.dtype, machine, gpu_memory),
        tuning=tuning,
        tensor_parallel=machine.tensor_parallel,
    )
    if settings.uses_gpu_adapter_kernels and model.dtype == "float32":
        raise InputError(
            f"{workload.source}: on a GPU, vLLM applies an adapter only in 16 bits. "
            "Set model.dtype to bfloat16, or generation.engine to transformers."
        )
    require_memory(settings, tuning.kv_cache_bytes)
    environment = machine.environment_for(generation.engine, has_adapter=model.adapter is not None)
    return LocalSampler(workload, prompts, settings, environment, host)
