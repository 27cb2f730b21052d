"""`evaluator rescore`: stored outputs under today's rules, or selected by another method, as a new run."""

import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.analysis.comparing.rescore_changes import Change, rescore_changes
from evaluator.analysis.json_form import inline
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise
from evaluator.contract.document import SCORER_OVERRIDES, scoring_contract_from, to_toml
from evaluator.contract.hashes import generation_hash, scoring_hash
from evaluator.contract.paths import absolute_paths
from evaluator.contract.schema import IMPORTED, MEAN_LOGPROB, SCORER_KEYS, Contract, ScoringContract, Strategy
from evaluator.data.review_file import corrections_of, read_review
from evaluator.engines.interface import Engine
from evaluator.errors import InputError
from evaluator.report.progress import TerminalProgress
from evaluator.runner.corrections import corrections_for
from evaluator.runner.derive import derive
from evaluator.runner.plan import stored_cell
from evaluator.runner.provenance import provenance
from evaluator.runner.rewarding import COLUMNS, Rewarded, score_with_reward_model
from evaluator.runner.strategies.scorers import Scorer, load_scorer, selection_scores
from evaluator.scoring.judging.corrections import Case, Corrections
from evaluator.scoring.rules import Scoring, ScoringRules
from evaluator.scoring.selection import METHODS, SINGLE
from evaluator.scoring.version import SCORING_VERSION
from evaluator.store.folder import RunFolder
from evaluator.store.index import Entry, RunIndex
from evaluator.store.verdicts import Rows, new_verdicts, opens_thought
from evaluator.util.files import require_writable, temporary_log

_RESTORE = "If a spreadsheet has changed them, restore them and save the file as CSV UTF-8."

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Rescored:
    summary: Summary = inline(Summary)
    source_run: Path
    changed: list[Change]


def rescore(
    entry: Entry,
    overrides: Mapping[str, object],
    out: Path,
    open_engine: Callable[[], AbstractContextManager[Engine]],
    *,
    verdicts_file: Path | None = None,
    trust_scorer: bool = False,
) -> Rescored:
    """Scores a run's outputs again, as a new run.

    An engine is opened only for a reward model that has not scored these outputs yet.
    """
    require_writable(out)
    source = entry.folder
    before = StoredRun.of(entry)
    record = before.record
    stored = stored_cell(source).values
    scoring = Scoring.model_validate(stored["scoring"])
    old = Strategy.model_validate(stored.get("strategy", {}))
    contract = scoring_contract_from(stored, _with_default_scorer(before, old, overrides))
    corrections = corrections_for(contract.name, RunIndex(out), before.corrections)
    if verdicts_file:
        corrections = _read_corrections(verdicts_file, before, can_end=bool(corrections))
    rules = ScoringRules.from_table(contract.scoring.model_dump(), record.opens_thought, record.prefill)
    rules = rules.changed(corrections=corrections)
    strategy = contract.strategy
    facts: dict[str, Any] = {"paths": absolute_paths(contract.model_dump()), "strategy": strategy.kind}
    if verdicts_file and not corrections:
        facts["ends_verdicts"] = True
    if record.opens_thought is None and opens_thought(source, record, rules):
        facts["opens_thought"] = True
        rules = rules.changed(opens_thought=True)
    prepare: Callable[[Rows], None] | None = None
    if strategy != old:
        _require_choice(before, strategy)
        if isinstance(contract, Contract):
            # The outputs were made under the source's thinking tags, whatever they are scored under now.
            made = contract.model_copy(update={"scoring": scoring})
            facts["generation_hash"] = generation_hash(made, record.examples.get("text", ""))
    if any(getattr(strategy, key) != getattr(old, key) for key in SCORER_KEYS):
        if strategy.reward_model:
            prepare, facts["scorer_engine"] = _rewards(before, contract, open_engine)
        else:
            scorer = load_scorer(strategy, is_trusted=trust_scorer)
            facts["scorer_engine"] = None
            prepare = partial(_give_scores, strategy=strategy, scorer=scorer)
    new = record.rescored(
        contract.name,
        scoring_hash=scoring_hash(contract.scoring, SCORING_VERSION, corrections.sha256),
        **facts,
        **provenance(),
    )
    verdicts = new_verdicts(source, rules, strategy.method, prepare)
    run = StoredRun.open(derive(source, verdicts, new, partial(to_toml, contract), corrections, out))
    return Rescored(summary=summarise(run), source_run=source.path, changed=rescore_changes(before, run))


def _with_default_scorer(
    run: StoredRun, old: Strategy, overrides: Mapping[str, object]
) -> Mapping[str, object]:
    """Returns the overrides, with a scorer where the method needs one.

    A method that needs a scorer takes the scores that came with the outputs, unless one is named.
    """
    needs_one = METHODS.get(str(overrides.get("strategy.kind")), SINGLE).needs_scorer and not old.scorer
    if (
        needs_one
        and not any(key in overrides for key in SCORER_OVERRIDES)
        and _has_all(run, "imported_score")
    ):
        return {**overrides, "strategy.scorer": IMPORTED}
    return overrides


def _has_all(run: StoredRun, column: str) -> bool:
    with run.folder.reading():
        return not run.rows.select(pl.col(column).has_nulls()).collect().item()


def _read_corrections(path: Path, run: StoredRun, *, can_end: bool) -> Corrections:
    """Refuses a row that no longer fits the run that it was listed for, as it would be passed over in silence."""
    rows = read_review(path)
    cases = cache(_cases)
    if not rows and not can_end:
        raise InputError(f"{path} has no verdict yet. Write right or wrong in its column verdict.")
    if not rows:
        log.info("%s has no verdicts, so this run and later ones of its name are not corrected.", path)
        return Corrections()
    runs = [entry for entry in RunIndex(run.folder.path.parent).runs if entry.folder.is_complete]
    folders = {each.record.run_id: each.folder for each in runs if each.record}
    folders |= {each.folder.path.name: each.folder for each in runs}
    # Where that run is gone, a row is held against this one, if it has the same answer under the same id or problem.
    near = {(key, case.answer) for case in cases(run.folder) for key in (case.problem, case.row_id) if key}
    for place, row in rows.items():
        is_near = any((key, row.case.answer) in near for key in (row.case.problem, row.row_id.strip()))
        listed_for = folders.get(Path(row.run).name) or (run.folder if is_near else None)
        if listed_for and row.case not in cases(listed_for):
            raise InputError(
                f"{path}, {place}: row {row.row_id} of {listed_for.path.name} has no such problem, reference and "
                f"answer. {_RESTORE}"
            )
    corrections = corrections_of(path, rows)
    applied = sum(row.case in cases(run.folder) for row in rows.values())
    if not applied and not all(Path(row.run).name in folders for row in rows.values()):
        raise InputError(f"{path}: none of its verdicts is on an answer of {run.folder.path}. {_RESTORE}")
    log.info("%d of the %d verdicts are on answers of this run.", applied, len(rows))
    return corrections


def _cases(folder: RunFolder) -> set[Case]:
    rows = (
        folder.scan()
        .select("problem", "row_id", "reference", "extracted_answer")
        .drop_nulls("extracted_answer")
    )
    with folder.reading():
        return {
            Case.of(text, *rest)
            for problem, *rest in rows.unique().collect().rows()
            for text in (problem, None)
        }


def _rewards(
    run: StoredRun, contract: ScoringContract, open_engine: Callable[[], AbstractContextManager[Engine]]
) -> Rewarded:
    rows = chain.from_iterable(run.folder.read_rows(COLUMNS))
    calls = run.rows.select(pl.len()).collect().item()
    with open_engine() as engine, engine.in_use(), temporary_log("rescore") as log_file:
        return score_with_reward_model(
            engine.reward_model(contract), rows, calls, run.rules.prefill, log_file, TerminalProgress()
        )


def _require_choice(run: StoredRun, strategy: Strategy) -> None:
    source = run.folder
    with source.reading():
        has_samples = run.rows.select(pl.len() > pl.col("selected").sum()).collect().item()
    if strategy.method.selects and not has_samples:
        raise InputError(
            f"{source.path} has one output for each problem, which leaves {strategy.kind} no choice. "
            "Give a run with several samples."
        )
    if strategy.scorer == IMPORTED and not _has_all(run, "imported_score"):
        raise InputError(
            f"{source.path} has no imported scores. Score its file again with --score-field FIELD."
        )
    if strategy.scorer == MEAN_LOGPROB and not _has_all(run, "mean_logprob"):
        raise InputError(
            f"{source.path} has no mean_logprob for its outputs. Give --set strategy.reward_model=ID or "
            "--set strategy.scorer=FILE.py:FUNCTION, or generate them anew, which stores the logprobs of samples."
        )


def _give_scores(rows: list[dict[str, Any]], strategy: Strategy, scorer: Scorer | None) -> None:
    outputs, logprobs = ([row[key] for row in rows] for key in ("output", "mean_logprob"))
    scores = selection_scores(strategy, scorer, rows[0]["problem"] or "", outputs, logprobs)
    for row, score in zip(rows, scores, strict=True):
        row["selection_score"] = row["imported_score"] if strategy.scorer == IMPORTED else score
        row["scorer_tokens"] = None
