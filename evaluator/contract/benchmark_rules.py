"""The scoring rules that a shipped benchmark's references need."""

from functools import cache
from typing import Any

from evaluator.contract.files import read_toml
from evaluator.scoring.rules import Scoring
from evaluator.util.shipped import SHIPPED_SPLITS


@cache
def catalogue_keys() -> dict[str, Any]:
    return read_toml(SHIPPED_SPLITS / "benchmarks" / "catalogue.toml")


def with_benchmark_rules(scoring: Scoring, benchmark: str | None) -> Scoring:
    """Returns the scoring keys with those that a benchmark needs. A key that the user has set wins."""
    rules = catalogue_keys().get(benchmark or "", {}).get("scoring", {})
    return Scoring.model_validate(rules | scoring.model_dump(exclude_unset=True))
