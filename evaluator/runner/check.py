"""`evaluator check`: what a contract would do, with no weights loaded."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluator.errors import EngineError
from evaluator.runner.plan import make_plan
from evaluator.runner.prompts import prepare_prompts

log = logging.getLogger(__name__)


def check_contract(path: Path, overrides: Mapping[str, object]) -> dict[str, Any]:
    plan = make_plan(path, overrides, allow_sealed=True)
    contract = plan.contract
    prompt = contract.prompt.render(plan.problems[0].text)
    tokens = dict.fromkeys(("input_tokens", "longest_prompt_tokens", "max_total_tokens", "context_length"))
    max_output = len(plan.problems) * contract.generation.max_new_tokens
    try:
        prompts = prepare_prompts(plan)
    except EngineError as error:
        log.warning("No tokenizer, so prompts are neither counted nor put in a chat template: %s", error)
    else:
        prompt = prompts.first_text
        lengths = [len(ids) for ids in prompts.token_ids]
        tokens = {
            "input_tokens": sum(lengths),
            "longest_prompt_tokens": max(lengths),
            "max_total_tokens": sum(lengths) + max_output,
            "context_length": prompts.facts.context_length,
        }
    return {
        "contract": contract.name,
        "model_id": contract.model.id,
        "model_revision": contract.model.revision,
        "split": plan.split,
        "sealed": plan.is_sealed,
        "problems": len(plan.problems),
        "batches": len(plan.batches),
        **plan.hashes,
        **tokens,
        "max_output_tokens": max_output,
        "prompt": None if plan.is_sealed else prompt,
        "row_ids": [problem.row_id for problem in plan.problems],
    }
