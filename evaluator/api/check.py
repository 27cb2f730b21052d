"""`evaluator check`: what a contract would do, with no weights loaded."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from evaluator.analysis.checks import ContractCheck, MemoryNeeded, TokenBounds, UnreadableReference
from evaluator.contract.schema import Contract
from evaluator.engines.interface import Prompt
from evaluator.engines.local.model.facts import read_facts
from evaluator.engines.local.model.files import fetch_description
from evaluator.engines.local.model.prompts import Prompts, prepare_prompts
from evaluator.engines.local.model.tokenizer import shared_tokenizer
from evaluator.engines.local.model.weights import Weights, preview_weights
from evaluator.engines.local.preparing import engine_settings, require_fit
from evaluator.engines.local.sizing.memory import claimed_bytes
from evaluator.engines.local.worker.host import LocalHost
from evaluator.errors import EngineError, shorten
from evaluator.runner.plan import Plan
from evaluator.scoring.judging.references import unreadable

log = logging.getLogger(__name__)


def check_plans(plans: Sequence[Plan], host: LocalHost) -> list[ContractCheck]:
    """Returns what `evaluator check` says of each plan.

    A warning that holds for many cells of a sweep is given once.
    """
    warn = cache(log.warning)
    return [_check(plan, host, warn) for plan in plans]


def _check(plan: Plan, host: LocalHost, warn: Callable[[str], None]) -> ContractCheck:
    contract = plan.contract
    sealed = plan.sealed_row_ids
    shown = next((problem for problem in plan.problems if problem.row_id not in sealed), None)
    prompt = _unrendered(plan.prompt_for(shown.text)) if shown else None
    critique = contract.strategy.critique_max_new_tokens or contract.generation.max_new_tokens
    critiques = len(plan.problems) * (contract.strategy.rounds or 0)
    max_output = (plan.calls - critiques) * contract.generation.max_new_tokens + critiques * critique
    tokens = TokenBounds()
    memory = None
    if described := _describe_model(plan, warn):
        folder, prompts = described
        prompt = prompts.tokenizer.as_sent(plan.prompt_for(shown.text)) if shown else None
        tokens = _token_figures(plan, prompts)
        try:
            memory = _memory(contract, prompts, preview_weights(contract.model, folder), host)
        except EngineError as error:
            warn(f"The memory is unknown: {error}")
    return ContractCheck(
        contract=contract.name,
        model_id=contract.model.id,
        model_revision=contract.model.revision,
        split=plan.split,
        sealed=bool(sealed),
        sealed_problems=len(sealed),
        problems=len(plan.problems),
        batches=len(plan.batches),
        calls=plan.calls,
        **plan.hashes,
        tokens=tokens,
        max_output_tokens=max_output,
        memory=memory,
        prompt=prompt,
        prompt_row_id=shown.row_id if shown else None,
        example_row_ids=list(plan.examples.row_ids),
        dropped_rows=plan.dropped_rows,
        notes=list(plan.notes),
        unreadable_references=_unreadable_references(plan),
        row_ids=[problem.row_id for problem in plan.problems],
    )


def _unreadable_references(plan: Plan) -> list[UnreadableReference]:
    sealed = plan.sealed_row_ids
    found = []
    for problem in plan.problems:
        if fault := unreadable(problem.reference):
            if problem.row_id in sealed:
                found.append(UnreadableReference(problem.row_id))
            else:
                found.append(UnreadableReference(problem.row_id, shorten(problem.reference, 200), fault))
    return found


def _unrendered(prompt: Prompt) -> str:
    if isinstance(prompt, str):
        return prompt
    if len(prompt.messages) == 1 and not prompt.prefill:
        return prompt.messages[0]["content"]
    return (
        "".join(f"[{each['role']}]\n{each['content']}\n" for each in prompt.messages)
        + f"[assistant]\n{prompt.prefill}"
    )


def _describe_model(plan: Plan, warn: Callable[[str], None]) -> tuple[Path, Prompts] | None:
    if plan.contract.is_served:
        return None
    try:
        folder = fetch_description(plan.contract.model)
        facts = read_facts(folder)
        return folder, prepare_prompts(plan.workload, shared_tokenizer(folder), facts)
    except EngineError as error:
        warn(f"No tokenizer, so prompts are neither counted nor put in a chat template: {error}")
        return None


def _memory(contract: Contract, prompts: Prompts, weights: Weights, host: LocalHost) -> MemoryNeeded:
    """Returns the memory that a run would need.

    A contract that does not fit here is still valid, as it may be meant for another machine.
    """
    host.require_installed("transformers", has_adapter=False)
    machine = host.machine()
    settings = engine_settings(contract, prompts, weights, machine, host.request.gpu_memory)
    refusal = None
    try:
        require_fit(contract, prompts, weights, machine, settings)
    except EngineError as error:
        refusal = str(error)
    memory = settings.memory
    tuning = settings.tuning
    return MemoryNeeded(
        device=machine.device,
        claimed_bytes=claimed_bytes(settings),
        weight_bytes=memory.weights,
        cache_bytes=tuning.kv_cache_bytes,
        working_bytes=memory.working,
        free_bytes=memory.free,
        total_bytes=memory.total,
        sequences=tuning.max_num_seqs,
        window_problems=tuning.window_problems or None,
        refusal=refusal,
    )


def _token_figures(plan: Plan, prompts: Prompts) -> TokenBounds:
    """Returns the most tokens that a run can use.

    A refinement's later prompts hold its outputs, so they count at the most that there is room for.
    """
    generation = plan.contract.generation
    lengths = prompts.lengths
    first_calls = generation.samples * (sum(lengths) + len(lengths) * generation.max_new_tokens)
    return TokenBounds(
        input_tokens=generation.samples * sum(lengths),
        longest_prompt_tokens=max(lengths),
        max_total_tokens=first_calls + 2 * (plan.contract.strategy.rounds or 0) * sum(prompts.room),
        context_length=prompts.facts.context_length,
    )
