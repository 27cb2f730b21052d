"""What each rule of `generation.stop_after` would have done to a run that was made without it."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.score import score
from evaluator.scoring.stopping import RULES, stops

_COLUMNS = (
    "output",
    "output_token_ids",
    "output_token_ends",
    "finish_reason",
    "reference",
    "problem",
    "correct",
)


@dataclass
class StopEffect:
    stopped: int = 0
    tokens_saved: int = 0
    gained: int = 0
    lost: int = 0
    verdicts_changed: int = 0


def early_stops(run: StoredRun) -> dict[str, StopEffect] | None:
    """Counts every output, not only the selected ones. None where a stop would have changed later prompts."""
    if run.token_limit is None or run.method.refines:
        return None
    found = {
        rule: StopEffect() for rule in RULES if rule not in run.contract["generation"].get("stop_after", ())
    }
    for batch in run.batches(_COLUMNS) if found else ():
        _count(batch, run, found)
    return dict(found.items())


def _count(batch: pl.DataFrame, run: StoredRun, found: dict[Any, StopEffect]) -> None:
    rules = run.rules
    for output, ids, ends, finish_reason, reference, problem, was_right in zip(*batch, strict=True):
        thinking = rules.thought
        if run.record.opens_thought is None:  # The record does not say, so the output must.
            thinking = thinking._replace(is_opened=thinking.closes_unopened(output))
        written = ids.to_list()[: -1 if finish_reason == "eos" else None]
        for tokens, characters, rule in stops(found, output, written, ends.to_numpy(), thinking):
            rest = output[characters:]
            is_last = rule == "box" and not ("\\boxed" in rest or "\\fbox" in rest or thinking.has_tag(rest))
            is_right = (
                was_right if is_last else score(output[:characters], reference, rules, problem, rule).correct
            )
            counts = found[rule]
            counts.stopped += 1
            counts.tokens_saved += len(ids) - tokens
            counts.gained += is_right and not was_right
            counts.lost += was_right and not is_right
            counts.verdicts_changed += is_right != was_right
