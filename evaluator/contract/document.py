"""Reading and writing contract files."""

import logging
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from evaluator.contract.keys import validate
from evaluator.contract.model_pin import pin_adapter, pin_model, pin_scorer
from evaluator.contract.overrides import apply_overrides
from evaluator.contract.schema import Contract, Model, ScoringContract, Table
from evaluator.errors import InputError, first_line
from evaluator.text_encoding import encoding_of

SELECTING_KEYS = ("strategy.kind", "strategy.scorer")

log = logging.getLogger(__name__)


def load_contract(
    path: Path, overrides: Mapping[str, object] | None = None, *, pins_scorer: bool = True
) -> Contract:
    """The resolved contract: overridden, validated, with absolute paths and pinned files."""
    overrides = overrides or {}
    values = read_toml(path)
    written = values.get("model", {})
    written_id = written.get("id") if isinstance(written, dict) else None
    apply_overrides(values, overrides)
    where = f"{path} with --set" if overrides else str(path)
    contract = validate(Contract, values, where)

    def base_of(key: str) -> Path:
        return Path.cwd() if key in overrides else path.parent

    model = contract.model
    is_another = "model.id" in overrides and (model.id != written_id or _is_folder(model.id))
    if is_another and "model.revision" not in overrides:
        model = model.model_copy(update={"revision": None})  # The file's pin was another model's.
    if "model.adapter" in overrides and "model.adapter_revision" not in overrides:
        model = model.model_copy(update={"adapter_revision": None})

    if contract.is_served:
        if model.dtype or model.revision:
            log.info("The server decides the weights, so model.dtype and model.revision are left out.")
        model = Model(id=model.id)
    else:
        model = pin_model(
            model, base_of("model.id"), where, resolves=is_another or "model.revision" in overrides
        )

    def with_absolute(table: Table, dotted: str) -> Table:
        key = dotted.partition(".")[2]
        if (given := getattr(table, key)) is None:
            return table
        return table.model_copy(update={key: str((base_of(dotted) / Path(given).expanduser()).resolve())})

    return contract.model_copy(
        update={
            "model": pin_adapter(model, base_of("model.adapter"), where),
            "data": with_absolute(contract.data, "data.split" if contract.data.split else "data.file"),
            "prompt": with_absolute(contract.prompt, "prompt.shots_from"),
            "strategy": pin_scorer(contract.strategy, base_of("strategy.scorer"), where)
            if pins_scorer
            else contract.strategy,
        }
    )


def scoring_contract_from(values: dict[str, Any], overrides: Mapping[str, object]) -> ScoringContract:
    """Returns the contract of a run that generates nothing, with another name, scoring or way to select."""
    if fixed := [
        key for key in overrides if key not in ("name", *SELECTING_KEYS) and not key.startswith("scoring.")
    ]:
        raise InputError(
            f"--set {fixed[0]}: the outputs exist already, so only name and scoring keys, strategy.kind and "
            "strategy.scorer can be set."
        )
    selects_anew = any(key in overrides for key in SELECTING_KEYS)
    if selects_anew:
        old = values.get("strategy", {}).get("kind", "single")
        new = overrides.get("strategy.kind", "best_of_n")  # A scorer alone can only mean this.
        if "self_refine" in (old, new) and old != new:
            raise InputError(
                "--set strategy: self_refine makes calls of its own, so a rescore can neither choose nor leave it. "
                "Run a contract with the other method."
            )
        if new != old or "strategy.scorer" in overrides:
            values["strategy"] = {"kind": new}
    apply_overrides(values, overrides)
    where = "the run's rules"
    contract = validate(Contract if "model" in values else ScoringContract, values, where)
    if "strategy.scorer" in overrides:
        return contract.model_copy(update={"strategy": pin_scorer(contract.strategy, Path.cwd(), where)})
    return contract


def _is_folder(model_id: str) -> bool:
    return Path(model_id).expanduser().is_dir()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}. Check the path; `evaluator init` writes the shipped ones."
        ) from error
    try:
        # tomllib reads CRLF as LF, inside strings too.
        return tomllib.loads(raw.decode(encoding_of(raw, path)))
    except (ValueError, RecursionError) as error:
        hint = "Put text that has backslashes in single quotes." if "\\" in str(error) else "Correct it."
        raise InputError(f"{path} is not valid TOML: {first_line(error)}. {hint}") from error


def to_toml(contract: ScoringContract) -> str:
    values = contract.model_dump(exclude_none=True)
    values |= {
        table: values.pop(table) for table in ("strategy", "scoring")
    }  # Last, in the order of the work.
    # A multi-line string would turn a CRLF in the template into LF.
    return tomli_w.dumps(values, multiline_strings="\\r" not in repr(values))
