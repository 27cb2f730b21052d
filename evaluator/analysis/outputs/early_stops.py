"""What each rule of `generation.stop_after` would have done to a run that was made without it."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from evaluator.analysis.outputs.scan import CallRow, is_right
from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.stopping import RULES, stops


@dataclass
class StopEffect:
    stopped: int = 0
    tokens_saved: int = 0
    gained: int = 0
    lost: int = 0
    verdicts_changed: int = 0


class EarlyStops:
    """Counts every output, not only the selected ones."""

    columns: Sequence[str] = ("output_token_ids", "output_token_ends")

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self._rules = run.rules
        self.where = pl.col("role") == "answer"
        self.effects: dict[str, StopEffect] = {
            rule: StopEffect()
            for rule in RULES
            if rule not in run.contract["generation"].get("stop_after", ())
        }

    def add(self, row: CallRow) -> None:
        output = row["output"]
        ids = row["output_token_ids"]
        thinking = self._rules.thought
        was_right = row["correct"]
        if self._run.record.opens_thought is None:  # The record does not say, so the output must.
            thinking = thinking._replace(is_opened=thinking.closes_unopened(output))
        written = ids[: -1 if row["finish_reason"] == "eos" else None].tolist()
        for tokens, characters, rule in stops(
            self.effects, output, written, row["output_token_ends"], thinking
        ):
            rest = output[characters:]
            is_last = rule == "box" and not ("\\boxed" in rest or "\\fbox" in rest or thinking.has_tag(rest))
            now = was_right if is_last else is_right(row, self._rules, cut_at=characters, ending=rule)
            counts = self.effects[rule]
            counts.stopped += 1
            counts.tokens_saved += len(ids) - tokens
            counts.gained += now and not was_right
            counts.lost += was_right and not now
            counts.verdicts_changed += now != was_right
