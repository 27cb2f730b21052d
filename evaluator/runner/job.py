"""A plan made ready to run on a machine."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evaluator.contract.schema import Contract
from evaluator.engines.completion import CompletionReader, StopCheck
from evaluator.engines.environment import Machine
from evaluator.engines.hardware import OLDEST_CARD, DeviceRequest
from evaluator.engines.host import Host
from evaluator.engines.memory import plan_memory, require_memory
from evaluator.engines.model_files import fetch_description
from evaluator.engines.protocol import Adapter, Decoding, EngineSettings, Sampling, Tuning
from evaluator.engines.tokenizer import Tokenizer, shared_tokenizer
from evaluator.engines.tuning import is_batch_invariant, tune
from evaluator.engines.weights import Weights
from evaluator.errors import EngineError, InputError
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
        prompts, stop = self.prompts, self.plan.contract.generation.stop
        return CompletionReader(
            prompts.encoder.tokenizer, prompts.facts.vocabulary_size, prompts.end_token_ids, stop
        )

    @property
    def decoding(self) -> Decoding:
        contract = self.plan.contract
        model, generation = contract.model, contract.generation
        top_k = min(generation.top_k or 0, self.prompts.facts.vocabulary_size)
        return Decoding(
            generation.max_new_tokens,
            self.prompts.end_token_ids,
            StopCheck(self.prompts.encoder.tokenizer, generation.stop) if generation.stop else None,
            Sampling(generation.temperature, generation.top_p, top_k)
            if generation.temperature and generation.top_p
            else None,
            contract.needs_logprobs,
            Adapter(model.adapter, str(model.adapter_revision)) if model.adapter else None,
        )

    @property
    def determinism(self) -> str:
        settings, is_fixed = self.settings, self.plan.contract.generation.batching == "fixed"
        if settings.tuning.batch_invariant:
            return "fixed_batches" if is_fixed else "batch_invariant"
        return "fixed_batches" if is_fixed and not _uses_gpu_adapter_kernels(settings) else "none"

    @property
    def overlaps_scoring(self) -> bool:
        return self.settings.device != "cpu"

    def as_stored_in(self, record: Mapping[str, Any]) -> "Job":
        """With the engine tuned as it was for that run, whatever this release would choose."""
        tuning, prompts = Tuning(**record["tuning"]), self.prompts
        if not tuning.reads_tokenizer_file:
            tokenizer = Tokenizer(prompts.encoder.tokenizer.folder, from_file=False)
            prompts = prepare_prompts(self.plan, tokenizer, prompts.facts)
        return replace(self, prompts=prompts, settings=replace(self.settings, tuning=tuning))


def prepare_jobs(plans: Sequence[Plan], host: Host) -> list[Job]:
    """Checks every plan before any runs, the quickest checks first."""
    request = host.request
    for plan in plans:
        if request.uses_ray and plan.contract.generation.batching != "fixed":
            raise InputError(
                f'{plan.path}: replicas share out fixed batches. Set generation.batching to "fixed".'
            )
        host.require_installed(
            plan.contract.generation.engine, has_adapter=plan.contract.model.adapter is not None
        )
    machine = host.machine()
    for plan in plans:
        require_dtype(plan.contract, machine)
    jobs = [
        make_job(plan, prompts, host.weights(plan.contract.model), machine, request)
        for plan, prompts in zip(plans, prepare_models(plans, host, machine), strict=True)
    ]
    if machine.device == "cpu" and request.gpu_memory is not None:
        log.warning("--gpu-memory has no effect: this run is on the CPU.")
    unaided = {job.settings.dtype for job in jobs if not job.settings.tuning.widens_linear_layers}
    for dtype in sorted(unaided & machine.lacking_dtypes):
        log.warning(
            "This device has no %s instructions, so it will be slow. Given the memory, "
            "--set model.dtype=float32 is faster.",
            dtype,
        )
    return jobs


def prepare_models(plans: Sequence[Plan], host: Host, machine: Machine) -> list[Prompts]:
    """Reads all of each model but its weights, and tokenizes while the host imports the first engine."""
    cards = machine.tensor_parallel
    for plan in plans:
        if cards > 1 and (engine := plan.contract.generation.engine) != "vllm":
            raise InputError(f"--tensor-parallel needs vLLM, and {plan.path} uses {engine}. Leave it out.")
    folders = [fetch_description(plan.contract.model) for plan in plans]
    all_facts = list(map(host.facts, folders))
    for facts in all_facts:
        if facts.heads % cards:
            raise InputError(
                f"--tensor-parallel is {cards}, and the model has {facts.heads} attention heads. "
                "Give a number that divides them."
            )
    first = plans[0].contract
    host.prepare(first.generation.engine, batch_invariant=is_batch_invariant(first, all_facts[0], machine))
    return list(map(prepare_prompts, plans, map(shared_tokenizer, folders), all_facts))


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


def make_job(plan: Plan, prompts: Prompts, weights: Weights, machine: Machine, request: DeviceRequest) -> Job:
    model, generation = plan.contract.model, plan.contract.generation
    gpu_memory = None if machine.device == "cpu" else request.gpu_memory
    tuning = tune(plan.contract, prompts.room, prompts.facts, machine, weights)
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
    if _uses_gpu_adapter_kernels(settings) and model.dtype == "float32":
        raise InputError(
            f"{plan.path}: on a GPU, vLLM applies an adapter only in 16 bits. "
            "Set model.dtype to bfloat16, or generation.engine to transformers."
        )
    require_memory(settings, tuning.kv_cache_bytes)
    environment = machine.environment_for(generation.engine, has_adapter=model.adapter is not None)
    return Job(plan, prompts, settings, environment)


def _uses_gpu_adapter_kernels(settings: EngineSettings) -> bool:
    return settings.engine == "vllm" and settings.device != "cpu" and settings.tuning.max_adapter_rank > 0
