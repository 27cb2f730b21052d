"""What makes two runs the same experiment.

Keys at their default are left out, so a key added in a later release changes no older contract's hash.
"""

from collections.abc import Mapping
from typing import Any

from evaluator.contract.model_pin import FOLDER_PIN
from evaluator.contract.schema import Contract
from evaluator.scoring.rules import Scoring
from evaluator.scoring.thinking import THINK
from evaluator.util.hashing import value_sha256


def without_paths(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Returns a contract's tables without the keys that say where files are. Their pins say what they are."""
    kept = {name: dict(keys) for name, keys in tables.items()}
    kept["model"].pop("adapter", None)
    kept["model"].pop("weights", None)
    kept["prompt"].pop("shots_from", None)
    if kept["model"].get("revision", "").startswith(FOLDER_PIN):
        del kept["model"]["id"]
    if kept["strategy"].get("reward_model_revision", "").startswith(FOLDER_PIN):
        del kept["strategy"]["reward_model"]
    if scorer := kept["strategy"].get("scorer"):
        kept["strategy"]["scorer"] = scorer.rpartition(":")[2]
    return kept


def generation_hash(contract: Contract, examples: str = "") -> str:
    return value_sha256(_generation_keys(contract, examples))


def output_keys(contract: Contract, examples: str = "") -> dict[str, dict[str, Any]]:
    """Returns the keys that decide what the model writes. A choice among its samples does not."""
    return _generation_keys(contract, examples) | (
        {} if contract.strategy.method.refines else {"strategy": {}}
    )


def _generation_keys(contract: Contract, examples: str) -> dict[str, dict[str, Any]]:
    names = ("model", "prompt", "generation", "strategy")
    tables = without_paths(
        {name: getattr(contract, name).model_dump(exclude_defaults=True) for name in names}
    )
    generation = contract.generation
    tags = contract.scoring.thinking_tags
    uses_tags = generation.thinking_budget or "box" in generation.stop_after or contract.strategy.rounds
    if (uses_tags or contract.is_served) and tags not in ("all", [THINK.opening, THINK.closing]):
        tables["generation"]["thinking_tags"] = tags
    if examples:
        tables["prompt"]["examples"] = examples
    return tables


def scoring_hash(scoring: Scoring, scoring_version: int, verdicts_sha256: str | None = None) -> str:
    rules = {"keys": scoring.model_dump(exclude_defaults=True), "version": scoring_version}
    return value_sha256(rules | ({"verdicts": verdicts_sha256} if verdicts_sha256 else {}))
