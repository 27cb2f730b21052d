"""`evaluator rescore`: stored outputs under today's rules, or selected by another method, as a new run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.contract.document import read_toml, scoring_contract_from, to_toml
from evaluator.contract.hashes import generation_hash, scoring_hash
from evaluator.contract.schema import MEAN_LOGPROB, Contract, Strategy
from evaluator.errors import InputError
from evaluator.files import require_writable
from evaluator.runner.provenance import provenance
from evaluator.runner.strategies.scorers import Scorer, load_scorer, selection_scores
from evaluator.scoring.calls import score_calls
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord
from evaluator.store.writer import RunWriter

_COMPARED = ("correct", "error_category", "extracted_answer", "format_status", "selected")
_ROWS_A_PART = 512


@dataclass(frozen=True)
class Rescored:
    folder: RunFolder
    changed: list[dict[str, Any]]


def rescore(
    source: RunFolder, overrides: Mapping[str, object], out: Path, *, trust_scorer: bool = False
) -> Rescored:
    require_writable(out)
    record = source.read_record()
    contract = scoring_contract_from(read_toml(source.contract_file), overrides)
    rules = ScoringRules.from_table(contract.scoring.model_dump())
    strategy, facts = contract.strategy, record.output_facts()
    selects_anew = strategy.kind != record.strategy or "strategy.scorer" in overrides
    scorer = None
    if selects_anew:
        _require_choice(source, strategy)
        scorer = load_scorer(strategy, is_trusted=trust_scorer)
        facts["strategy"] = strategy.kind
        if isinstance(contract, Contract):
            facts["generation_hash"] = generation_hash(contract, record.examples.get("text", ""))
    new = RunRecord.begin(
        contract.name,
        problems=record.problems,
        **facts,
        origin="rescored",
        source_run_id=record.run_id,
        original_run_id=record.first_run_id,
        scoring_hash=scoring_hash(contract.scoring, SCORING_VERSION),
        **provenance(),
    )
    row_ids = list(dict.fromkeys(row["row_id"] for rows in source.read_rows(["row_id"]) for row in rows))
    changed = []
    with RunWriter.create(out, row_ids, to_toml(contract), new) as writer:
        part: list[dict[str, Any]] = []
        for rows in source.read_problems():
            if len(part) >= _ROWS_A_PART:
                writer.add(part)
                part = []
            if selects_anew:
                _give_scores(rows, strategy, scorer)
            changed += _rescore_problem(rows, rules, strategy.kind)
            part += rows
        writer.add(part)
        writer.update(timings=record.timings)
        writer.finish()
    return Rescored(writer.folder, changed)


def _require_choice(source: RunFolder, strategy: Strategy) -> None:
    with source.reading():
        facts = source.scan().select(pl.len() > pl.col("selected").sum(), pl.col("mean_logprob").has_nulls())
        has_samples, lacks_logprobs = facts.collect().row(0)
    if strategy.kind != "single" and not has_samples:
        raise InputError(
            f"{source.path} has one output for each problem, which leaves {strategy.kind} no choice. "
            "Give a run with several samples."
        )
    if strategy.scorer == MEAN_LOGPROB and lacks_logprobs:
        raise InputError(
            f"{source.path} has no mean_logprob for its outputs. Give a scorer of your own with "
            "--set strategy.scorer=FILE.py:FUNCTION, or generate them anew, which stores the logprobs of samples."
        )


def _give_scores(rows: list[dict[str, Any]], strategy: Strategy, scorer: Scorer | None) -> None:
    outputs, logprobs = ([row[key] for row in rows] for key in ("output", "mean_logprob"))
    scores = selection_scores(strategy, scorer, rows[0]["problem"] or "", outputs, logprobs)
    for row, score in zip(rows, scores, strict=True):
        row["selection_score"] = score


def _rescore_problem(rows: list[dict[str, Any]], rules: ScoringRules, kind: str) -> list[dict[str, Any]]:
    """Changes the rows, and returns those whose category or selection is new."""
    scored = [row for row in rows if row["role"] != "critique"]
    earlier = [{key: row[key] for key in _COMPARED} for row in scored]
    score_calls(rows, rules, kind)
    return [
        {key: row[key] for key in ("row_id", "sample", "call_index")}
        | {"before": before, "after": {key: row[key] for key in _COMPARED}}
        for row, before in zip(scored, earlier, strict=True)
        if any(row[key] != before[key] for key in ("error_category", "selected"))
    ]
