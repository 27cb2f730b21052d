"""What makes two runs the same experiment.

Keys at their default are left out, so a key added in a later release changes no older contract's hash.
"""

from evaluator.contract.model_pin import is_local
from evaluator.contract.schema import Contract, Scoring
from evaluator.hashing import value_sha256


def generation_hash(contract: Contract, examples: str = "") -> str:
    """A path says where files are, and its pin what they are, so only the pins count."""
    tables = {
        name: getattr(contract, name).model_dump(exclude_defaults=True, exclude={"adapter", "shots_from"})
        for name in ("model", "prompt", "generation", "strategy")
    }
    if is_local(contract.model):
        del tables["model"]["id"]
    if contract.strategy.has_python_scorer:
        tables["strategy"]["scorer"] = tables["strategy"]["scorer"].rpartition(":")[2]
    if examples:
        tables["prompt"]["examples"] = examples
    return value_sha256(tables)


def scoring_hash(scoring: Scoring, scoring_version: int) -> str:
    return value_sha256({"keys": scoring.model_dump(exclude_defaults=True), "version": scoring_version})
