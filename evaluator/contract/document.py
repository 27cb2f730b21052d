"""From a contract's keys to the resolved contract, and back to a file."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from evaluator.contract.benchmark_rules import with_benchmark_rules
from evaluator.contract.files import read_values
from evaluator.contract.keys import validate
from evaluator.contract.model_pin import pin_adapter, pin_model, pin_scorer, pin_weights
from evaluator.contract.overrides import with_overrides
from evaluator.contract.paths import portable
from evaluator.contract.schema import SCORER_KEYS, Contract, Model, ScoringContract
from evaluator.contract.sweeps import Variant, cells_of, reject_overrides_of_swept_keys
from evaluator.errors import InputError
from evaluator.scoring.selection import BEST_OF_N, METHODS, SELF_REFINE, SINGLE

_NAME_A_SCORER = ("strategy.scorer", "strategy.reward_model")
SCORER_OVERRIDES = (*_NAME_A_SCORER, "strategy.reward_model_revision")
SELECTING_KEYS = ("strategy.kind", *SCORER_OVERRIDES)

log = logging.getLogger(__name__)


def load_contract(path: Path, overrides: Mapping[str, object] | None = None) -> Contract:
    return resolve(only_cell(path), path, overrides or {})


def read_cells(path: Path) -> list[Variant]:
    return cells_of(read_values(path), str(path))


def only_cell(path: Path) -> Variant:
    [cell, *_] = read_cells(path)
    if cell.place:
        raise InputError(
            f"{path} is a sweep, and this takes one contract. `evaluator run` and `Session.sweep` take a sweep."
        )
    return cell


def resolve(
    cell: Variant, path: Path, overrides: Mapping[str, object], *, pins_scorer: bool = True
) -> Contract:
    """Returns the contract overridden and validated, with its files pinned."""
    reject_overrides_of_swept_keys(cell, overrides, str(path))
    values = with_overrides(cell.values, overrides)
    where = str(path) + (f", cell {'.'.join(cell.variants)}" if cell.variants else "")
    where += " with --set" if overrides else ""
    if isinstance(values.get("name"), str):
        values["name"] = ".".join((values["name"], *cell.variants))
    contract = validate(Contract, values, where)
    model = contract.model
    if contract.is_served:
        if model.dtype or model.revision:
            log.info("The server decides the weights, so model.dtype and model.revision are left out.")
        model = Model(id=model.id)
    else:
        model = pin_model(model, where, resolves="model.id" in overrides or "model.revision" in overrides)
    strategy = pin_scorer(contract.strategy, where, overrides) if pins_scorer else contract.strategy
    scoring = with_benchmark_rules(contract.scoring, contract.data.benchmark)
    return contract.model_copy(
        update={
            "model": pin_weights(pin_adapter(model, where), where),
            "strategy": strategy,
            "scoring": scoring,
        }
    )


def scoring_contract_from(values: dict[str, Any], overrides: Mapping[str, object]) -> ScoringContract:
    """Returns the contract of a run that generates nothing, with another name, scoring or way to select."""
    if fixed := [
        key for key in overrides if key not in ("name", *SELECTING_KEYS) and not key.startswith("scoring.")
    ]:
        raise InputError(
            f"--set {fixed[0]}: the outputs exist already, so only name and scoring keys, strategy.kind, "
            "strategy.scorer and strategy.reward_model can be set."
        )
    scores_anew = any(key in overrides for key in SCORER_OVERRIDES)
    if scores_anew or "strategy.kind" in overrides:
        stored = values.get("strategy", {})
        old = stored.get("kind", SINGLE.name)
        new = overrides.get("strategy.kind", old if METHODS[old].needs_samples else BEST_OF_N.name)
        if SELF_REFINE.name in (old, new) and (old != new or scores_anew):
            raise InputError(
                "--set strategy: self_refine makes calls of its own, so a rescore cannot choose, change or leave it. "
                "Run a contract with the other strategy."
            )
        if new != old or scores_anew:
            # Its scorer stays for another method that needs one.
            has_other = any(key in overrides for key in _NAME_A_SCORER)
            keeps = not has_other and (new == old or METHODS.get(str(new), SINGLE).needs_scorer)
            values["strategy"] = {key: stored[key] for key in SCORER_KEYS if keeps and key in stored} | {
                "kind": new
            }
    values = with_overrides(values, overrides)
    where = "the run's rules"
    contract = validate(Contract if "model" in values else ScoringContract, values, where)
    strategy = contract.strategy
    file = Path(str(strategy.scorer).rpartition(":")[0])
    if strategy.has_python_scorer and file.is_file() and not strategy.method.refines:
        # Its file may have been edited since. If it is gone, the stored scores stand.
        scores_anew = True
        strategy = strategy.model_copy(update={"scorer_revision": None})
    if scores_anew:
        return contract.model_copy(update={"strategy": pin_scorer(strategy, where, overrides)})
    return contract


def to_toml(contract: ScoringContract, folder: Path) -> str:
    """Returns the contract as a file in this folder should have it."""
    values = portable(contract.model_dump(exclude_none=True), folder)
    values |= {
        table: values.pop(table) for table in ("strategy", "scoring")
    }  # Last, in the order of the work.
    # A multi-line string would turn a CRLF in the template into LF.
    return tomli_w.dumps(values, multiline_strings="\\r" not in repr(values))
