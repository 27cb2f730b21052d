"""Everything that can be known about a run before any weights load."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from evaluator.contract.document import load_contract
from evaluator.contract.hashes import generation_hash, scoring_hash
from evaluator.contract.schema import Contract, Data
from evaluator.data.examples import Examples, draw_examples
from evaluator.data.leakage.held_out import Overlap, known_manifests, overlaps
from evaluator.data.problem_file import BadRow, read_problems
from evaluator.data.problems import Problem, data_hash, select
from evaluator.data.references import may_have_decimal_comma
from evaluator.data.splits.manifest import load_split, read_manifest
from evaluator.data.splits.sources import Source
from evaluator.engines.interface import Prompt, Workload, as_prompt
from evaluator.errors import listed
from evaluator.hashing import file_sha256
from evaluator.runner.strategies.calls import Question
from evaluator.scoring.version import SCORING_VERSION

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    path: Path
    contract: Contract
    problems: list[Problem]
    split: str
    examples: Examples
    split_role: str | None = None
    sealed: Sequence[Overlap] = ()
    dropped: Sequence[BadRow] = ()
    checkpoint_step: int | None = None
    # In version 1, the copies of a problem shared their seeds, and a refinement took a thought for part of its draft.
    method_version: int = 2

    @property
    def title(self) -> str:
        step = "" if self.checkpoint_step is None else f" at step {self.checkpoint_step}"
        return self.contract.name + step

    @property
    def batches(self) -> list[range]:
        """Returns the positions of each batch's problems."""
        positions, size = range(len(self.problems)), self.contract.generation.batch_size
        return [positions[start : start + size] for start in positions[::size]]

    @property
    def calls(self) -> int:
        """Returns the most model calls that the run can make."""
        return len(self.problems) * self.contract.calls_per_problem

    @property
    def sealed_row_ids(self) -> set[str]:
        return {row_id for overlap in self.sealed for row_id in overlap.row_ids}

    @cached_property
    def questions(self) -> list[Question]:
        earlier: Counter[str] = Counter()
        questions = []
        for problem in self.problems:
            questions.append(Question(problem.text, earlier[problem.text]))
            earlier[problem.text] += self.method_version > 1
        return questions

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {
            "generation_hash": generation_hash(self.contract, self.examples.text),
            "data_hash": data_hash(self.problems),
            "scoring_hash": scoring_hash(self.contract.scoring, SCORING_VERSION),
        }

    @property
    def dropped_rows(self) -> list[dict[str, str]]:
        return [row.describe() for row in self.dropped]

    @property
    def workload(self) -> Workload:
        problems = {problem.row_id: problem.text for problem in self.problems}
        return Workload(self.path, self.contract, problems, self.prompt_for)

    def prompt_for(self, problem: str) -> Prompt:
        return as_prompt(self.render(problem), self.contract)

    def render(self, problem: str) -> str:
        return self.contract.prompt.render(problem, self.examples.text)


def make_plan(path: Path, overrides: Mapping[str, object], same_but_for_model: Plan | None = None) -> Plan:
    contract = load_contract(path, overrides)
    if same_but_for_model is not None:
        return replace(same_but_for_model, contract=contract)
    data, source = contract.data, Path(str(contract.data.split or contract.data.file))
    manifest = read_manifest(source) if data.split else None
    near = [path.parent, source.parent]
    problems, dropped = (load_split(manifest, source), []) if manifest else _read_file(source, data, near)
    problems = select(problems, data.subset)
    if (distinct := len({(problem.text, problem.reference) for problem in problems})) < len(problems):
        log.warning(
            "%s: %d rows are copies of %d problems. Intervals and tests count each once; "
            "for avg@k, keep one copy and set generation.samples.",
            *(source, len(problems), distinct),
        )
    if manifest and manifest.is_sealed:
        sealed = [Overlap(manifest, [problem.row_id for problem in problems])]
    else:
        sealed = overlaps(problems, known_manifests(near))
    return Plan(
        path,
        contract,
        problems,
        manifest.name if manifest else source.name,
        draw_examples(contract.prompt, contract.generation.seed, problems),
        manifest.role if manifest else None,
        sealed,
        dropped,
    )


def _read_file(path: Path, data: Data, near: Sequence[Path]) -> tuple[list[Problem], list[BadRow]]:
    file = read_problems(path, data)
    commas = [problem.row_id for problem in file.problems if may_have_decimal_comma(problem.reference)]
    # If this very file is the source of a split, its recipe has already said how to read it.
    source = _as_known_source(path, near) if file.bad_rows or commas else None
    file.settle(data.bad_rows or (source.bad_rows if source else None))
    if commas and source is None:
        log.warning(
            "%s: an answer such as 3,5 is read as a list (rows %s). Write a decimal comma as a point.",
            path,
            listed(commas),
        )
    return file.problems, file.bad_rows


def _as_known_source(path: Path, near: Sequence[Path]) -> Source | None:
    sha256, manifests = file_sha256(path), known_manifests(near, ("validation", "test"))
    return next((each.source for each in manifests if each.source.sha256 == sha256), None)
