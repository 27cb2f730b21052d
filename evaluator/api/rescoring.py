"""`evaluator rescore`: stored outputs under today's rules, or selected by another method, as a new run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.analysis.json_form import inline
from evaluator.analysis.rescore_changes import Change, rescore_changes
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise
from evaluator.analysis.verdicts import new_verdicts, opens_thought
from evaluator.contract.document import scoring_contract_from, to_toml
from evaluator.contract.hashes import generation_hash, scoring_hash
from evaluator.contract.keys import with_defaults
from evaluator.contract.paths import absolute_paths, anchored
from evaluator.contract.schema import MEAN_LOGPROB, Contract, Strategy
from evaluator.errors import InputError
from evaluator.runner.provenance import provenance
from evaluator.runner.strategies.scorers import Scorer, load_scorer, selection_scores
from evaluator.scoring.rules import Scoring, ScoringRules
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.writer import RunWriter
from evaluator.util.files import require_writable


@dataclass(frozen=True, kw_only=True)
class Rescored:
    summary: Summary = inline(Summary)
    source_run: Path
    changed: list[Change]


def rescore(
    source: RunFolder, overrides: Mapping[str, object], out: Path, *, trust_scorer: bool = False
) -> Rescored:
    require_writable(out)
    record = source.read_record()
    stored = source.read_contract()
    stored["scoring"] = with_defaults(stored)["scoring"]
    scoring = Scoring.model_validate(stored["scoring"])
    contract = scoring_contract_from(anchored(stored, source.path, record.paths), overrides)
    rules = ScoringRules.from_table(contract.scoring.model_dump(), record.opens_thought, record.prefill)
    strategy = contract.strategy
    facts: dict[str, Any] = {"paths": absolute_paths(contract.model_dump())}
    selects_anew = strategy.kind != record.strategy or "strategy.scorer" in overrides
    scorer = None
    if record.opens_thought is None and opens_thought(source, record, rules):
        facts["opens_thought"], rules = True, rules.changed(opens_thought=True)
    if selects_anew:
        _require_choice(source, strategy)
        scorer = load_scorer(strategy, is_trusted=trust_scorer)
        facts["strategy"] = strategy.kind
        if isinstance(contract, Contract):
            # The outputs were made under the source's thinking tags, whatever they are scored under now.
            made = contract.model_copy(update={"scoring": scoring})
            facts["generation_hash"] = generation_hash(made, record.examples.get("text", ""))
    new = record.rescored(
        contract.name, scoring_hash=scoring_hash(contract.scoring, SCORING_VERSION), **facts, **provenance()
    )
    prepare = partial(_give_scores, strategy=strategy, scorer=scorer) if selects_anew else None
    verdicts = new_verdicts(source, rules, strategy.method, prepare)
    with RunWriter.create(
        out, verdicts["row_id"].unique().to_pylist(), to_toml(contract, out / new.run_id), new
    ) as writer:
        start = 0
        for rows in source.read_batches():
            writer.add_changed(rows, verdicts.slice(start, len(rows)))
            start += len(rows)
        writer.finish()
    run = StoredRun.open(writer.folder)
    return Rescored(
        summary=summarise(run), source_run=source.path, changed=rescore_changes(StoredRun.open(source), run)
    )


def _require_choice(source: RunFolder, strategy: Strategy) -> None:
    with source.reading():
        facts = source.scan().select(pl.len() > pl.col("selected").sum(), pl.col("mean_logprob").has_nulls())
        has_samples, lacks_logprobs = facts.collect().row(0)
    if strategy.method.selects and not has_samples:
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
