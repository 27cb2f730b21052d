"""A recipe: the TOML file that says how splits are made."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from evaluator.contract.files import read_toml
from evaluator.contract.keys import validate
from evaluator.contract.schema import FormatVersion, Name
from evaluator.data.leakage.similarity import GRAM, TwinRule
from evaluator.data.splits.sources import SourceFile
from evaluator.util.section import Section

StratumKey = Literal["subject", "level"]


class Recipe(Section):
    format_version: FormatVersion
    name: Name | None = None
    validation_size: Annotated[int, Field(ge=1)]
    train_size: Annotated[int, Field(ge=1)] | None = None
    strata: list[StratumKey] = Field(default=[])
    seed: int = 42
    pool: SourceFile
    sealed: SourceFile | None = None
    twins: TwinRule = TwinRule()

    def describe(self) -> dict[str, Any]:
        """Returns the recipe as manifests store it, once the sources have their hashes."""
        return {
            "pool_sha256": self.pool.sha256,
            "sealed_sha256": self.sealed and self.sealed.sha256,
            **self.model_dump(include={"validation_size", "train_size", "strata", "seed"}, exclude_none=True),
            "twins": {"measure": f"character_{GRAM}gram_jaccard", **self.twins.model_dump()},
        }


def read_recipe(path: Path) -> Recipe:
    return validate(Recipe, read_toml(path), str(path))
