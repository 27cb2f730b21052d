"""Everything that can be known about a run before any weights load."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evaluator.contract.document import load_contract
from evaluator.contract.hashes import generation_hash, scoring_hash
from evaluator.contract.schema import Contract
from evaluator.data.manifest import load_split, read_manifest
from evaluator.data.problem_file import read_problems
from evaluator.data.problems import Problem, data_hash, select
from evaluator.errors import InputError
from evaluator.scoring.version import SCORING_VERSION


@dataclass(frozen=True)
class Plan:
    path: Path
    contract: Contract
    problems: list[Problem]
    split: str
    is_sealed: bool

    @property
    def batches(self) -> list[range]:
        """The positions of each batch's problems."""
        positions, size = range(len(self.problems)), self.contract.generation.batch_size
        return [positions[start : start + size] for start in positions[::size]]

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {
            "generation_hash": generation_hash(self.contract),
            "data_hash": data_hash(self.problems),
            "scoring_hash": scoring_hash(self.contract.scoring, SCORING_VERSION),
        }


def make_plan(path: Path, overrides: Mapping[str, object], *, allow_sealed: bool = False) -> Plan:
    contract = load_contract(path, overrides)
    data = contract.data
    if data.split is None:
        file = Path(str(data.file))
        return Plan(path, contract, select(read_problems(file), data.subset), file.name, is_sealed=False)
    manifest = read_manifest(Path(data.split))
    if manifest.is_sealed and not allow_sealed:
        raise InputError(
            f"{path}: data.split is {data.split}, which is sealed, so that no choice is tuned on it. "
            "Use the validation split."
        )
    problems = select(load_split(manifest, Path(data.split)), data.subset)
    return Plan(path, contract, problems, manifest.name, manifest.is_sealed)
