"""What each rule of `generation.stop_after` would have done to a run that was made without it."""

from typing import Any

import polars as pl

from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.score import score
from evaluator.scoring.stopping import RULES, stops

_COLUMNS = ("output", "output_token_ids", "output_token_ends", "finish_reason", "reference", "correct")


def early_stops(run: StoredRun) -> dict[str, dict[str, int]] | None:
    """Counts every output, not only the selected ones. None where a stop would have changed later prompts."""
    if run.token_limit is None or run.strategy == "self_refine":
        return None
    unused = [rule for rule in RULES if rule not in run.contract["generation"].get("stop_after", ())]
    found = {rule: dict.fromkeys(("stopped", "tokens_saved", "gained", "lost"), 0) for rule in unused}
    for batch in run.batches(_COLUMNS) if unused else ():
        _count(batch, run, found)
    return {
        rule: counts | {"verdicts_changed": counts["gained"] + counts["lost"]}
        for rule, counts in found.items()
    }


def _count(batch: pl.DataFrame, run: StoredRun, found: dict[Any, dict[str, int]]) -> None:
    rules = run.rules
    for output, ids, ends, finish_reason, reference, was_right in zip(*batch, strict=True):
        thinking = rules.thought
        if run.record.opens_thought is None:  # The first release did not record it.
            thinking = thinking._replace(is_opened=thinking.closing in output.partition(thinking.opening)[0])
        written = ids.to_list()[: -1 if finish_reason == "eos" else None]
        for tokens, characters, rule in stops(found, output, written, ends.to_numpy(), thinking):
            rest = output[characters:]
            is_last = rule == "box" and not any(
                mark in rest for mark in ("\\boxed", "\\fbox", *rules.thinking_tags)
            )
            is_right = was_right if is_last else score(output[:characters], reference, rules).correct
            counts = found[rule]
            counts["stopped"] += 1
            counts["tokens_saved"] += len(ids) - tokens
            counts["gained"] += is_right and not was_right
            counts["lost"] += was_right and not is_right
