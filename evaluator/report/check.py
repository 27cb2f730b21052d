"""The result of `evaluator check` as text."""

from collections.abc import Mapping
from typing import Any

from evaluator.report.layout import counted, labelled, model_name, number

_IDS_SHOWN = 8


def check_text(check: Mapping[str, Any]) -> str:
    row_ids = check["row_ids"]
    shown = ", ".join(row_ids[:_IDS_SHOWN]) + (", ..." if len(row_ids) > _IDS_SHOWN else "")
    facts = [
        ("model", model_name(check["model_id"], check["model_revision"])),
        (
            "problems",
            f"{check['problems']:,} of {check['split']}, in {counted(check['batches'], 'batch', 'batches')}",
        ),
        ("row ids", shown),
        *((name, check[name]) for name in ("generation_hash", "data_hash", "scoring_hash")),
        ("input tokens", number(check["input_tokens"])),
        (
            "longest prompt",
            f"{number(check['longest_prompt_tokens'])} (context: {number(check['context_length'])})",
        ),
        ("output tokens", f"at most {number(check['max_output_tokens'])}"),
        (
            "total tokens",
            "unknown" if check["max_total_tokens"] is None else f"at most {check['max_total_tokens']:,}",
        ),
    ]
    if check["sealed"]:
        prompt = "The split is sealed: no problem is shown, and `run` refuses it."
    else:
        prompt = f"--- prompt of row {row_ids[0]} ---\n{check['prompt']}--- end ---"
    return "\n".join([f"{check['contract']}: the contract is valid", *labelled(facts, 16), "", prompt])
