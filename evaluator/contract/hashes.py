"""What makes two runs the same experiment.

Keys at their default are left out, so a key added in a later release changes no older contract's hash.
"""

from evaluator.contract.model_pin import is_local
from evaluator.contract.schema import Contract, Scoring
from evaluator.hashing import value_sha256


def generation_hash(contract: Contract) -> str:
    tables = {
        name: getattr(contract, name).model_dump(exclude_defaults=True)
        for name in ("model", "prompt", "generation", "strategy")
    }
    if is_local(contract.model):
        del tables["model"]["id"]  # A path says where the files are, and the pin what they are.
    return value_sha256(tables)


def scoring_hash(scoring: Scoring, scoring_version: int) -> str:
    return value_sha256({"keys": scoring.model_dump(exclude_defaults=True), "version": scoring_version})
