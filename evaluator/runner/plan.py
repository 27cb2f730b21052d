"""Everything that can be known about a run before any weights load."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from evaluator.contract.document import only_cell, read_cells, resolve
from evaluator.contract.hashes import generation_hash, output_keys, scoring_hash
from evaluator.contract.keys import with_defaults
from evaluator.contract.paths import anchored
from evaluator.contract.schema import Contract
from evaluator.contract.sweeps import VARIES_WITH_SEED, Place, Variant
from evaluator.data.leakage.held_out import Overlap
from evaluator.data.problems.examples import Examples, draw_examples
from evaluator.data.problems.loading import ProblemSet, load_problems
from evaluator.data.problems.problem import Problem, data_hash, select
from evaluator.data.review_file import stored_corrections
from evaluator.data.rows.bad_rows import BadRow
from evaluator.data.splits.benchmarks import benchmark_notes
from evaluator.engines.interface import Prompt, Workload, as_prompt
from evaluator.errors import InputError
from evaluator.runner.strategies.calls import Question
from evaluator.scoring.judging.corrections import Corrections
from evaluator.scoring.version import SCORING_VERSION
from evaluator.util.differences import differences
from evaluator.util.hashing import value_sha256

if TYPE_CHECKING:  # `check` does without polars.
    from evaluator.store.folder import RunFolder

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
    source_problems: int | None = None
    eligible_problems: int | None = None
    encoding: str | None = None
    checkpoint_step: int | None = None
    place: Place | None = None
    notes: Sequence[str] = ()
    corrections: Corrections = Corrections()  # noqa: RUF009 - It is frozen.

    @property
    def title(self) -> str:
        return self.contract.name + ("" if self.checkpoint_step is None else f"@{self.checkpoint_step}")

    @property
    def batches(self) -> list[range]:
        """Returns the positions of each batch's problems."""
        positions = range(len(self.problems))
        size = self.contract.generation.batch_size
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
            earlier[problem.text] += 1
        return questions

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {
            "generation_hash": generation_hash(self.contract, self.examples.text),
            "data_hash": data_hash(self.problems),
            "scoring_hash": scoring_hash(self.contract.scoring, SCORING_VERSION, self.corrections.sha256),
        }

    def hashes_with(self, verdicts_sha256: str | None) -> dict[str, str]:
        """Returns the hashes that the plan would have under other corrected verdicts."""
        return self.hashes | {
            "scoring_hash": scoring_hash(self.contract.scoring, SCORING_VERSION, verdicts_sha256)
        }

    @cached_property
    def outputs_key(self) -> str:
        """Plans with the same key differ only in name, scoring or selection, and would generate the same."""
        keys = output_keys(self.contract, self.examples.text)
        return value_sha256([keys, self.hashes["data_hash"], self.contract.needs_logprobs])

    @property
    def dropped_rows(self) -> list[dict[str, str]]:
        return [row.describe() for row in self.dropped]

    @property
    def workload(self) -> Workload:
        problems = {problem.row_id: problem.text for problem in self.problems}
        return Workload(self.path, self.contract, problems, self.prompt_for)

    def in_order(self, order: str) -> "Plan":
        """Returns the plan with another data.order."""
        contract = self.contract.model_copy(
            update={"data": self.contract.data.model_copy(update={"order": order})}
        )
        return replace(
            self, contract=contract, problems=select(self.problems, None, shuffled=order == "shuffled")
        )

    def first(self, count: int) -> "Plan":
        """Returns the plan of its first problems, which are all that a run has if a race stopped it."""
        row_ids = {problem.row_id for problem in self.problems[:count]}
        sealed = [
            Overlap(each.manifest, [at for at in each.row_ids if at in row_ids]) for each in self.sealed
        ]
        return replace(self, problems=self.problems[:count], sealed=[each for each in sealed if each.row_ids])

    def prompt_for(self, problem: str) -> Prompt:
        return as_prompt(self.render(problem), self.contract)

    def render(self, problem: str) -> str:
        return self.contract.prompt.render(problem, self.examples.text)


def make_plan(path: Path, overrides: Mapping[str, object]) -> Plan:
    return plan_of(only_cell(path), path, overrides, {})


def stored_cell(folder: "RunFolder") -> Variant:
    """Returns a run's contract as it ran, with absolute paths."""
    values = folder.read_contract()
    values["scoring"] = with_defaults(values)["scoring"]
    return Variant(anchored(values, folder.path, folder.read_record().paths))


def plan_from_run(folder: "RunFolder", overrides: Mapping[str, object]) -> Plan:
    plan = plan_of(stored_cell(folder), folder.contract_file, overrides, {})
    return replace(plan, corrections=stored_corrections(folder.path, folder.read_record().verdicts))


def make_plans(path: Path, overrides: Mapping[str, object]) -> list[Plan]:
    """Returns a plan for each run of a sweep, or the one plan of any other contract."""
    loaded: dict[str, ProblemSet] = {}
    plans = [plan_of(cell, path, overrides, loaded) for cell in read_cells(path)]
    require_sound_cells(plans)
    first: dict[str, Plan] = {}
    for plan in plans:
        twin = first.setdefault(value_sha256(plan.hashes), plan)
        is_first_seed = plan.place and plan.place.seed == (plans[0].place and plans[0].place.seed)
        if is_first_seed and twin is not plan:
            log.warning("%s has the same rules as %s. Check its variants, and --set.", plan.title, twin.title)
    return plans


def require_sound_cells(plans: Sequence[Plan]) -> None:
    """Refuses seeds that could not be put into one cell of the table, before any of them runs."""
    cells = defaultdict(list)
    for plan in plans:
        if plan.place and plan.place.seed:
            cells[plan.place.cell].append(plan)
    for first, *others in cells.values():
        for plan in others:
            changed = differences(first.contract.model_dump(), plan.contract.model_dump())
            if keys := [key for key in changed if key != "name" and not VARIES_WITH_SEED.match(key)]:
                raise InputError(
                    f"{plan.path}: {plan.title} has another {keys[0]} than {first.title}. Seeds may differ only in "
                    "their weights and their seed, so vary it on another axis."
                )
        twins = defaultdict(list)
        for plan in (first, *others):
            twins[plan.hashes["generation_hash"]].append(plan.title)
        if len(twins) > 1 and len(same := max(twins.values(), key=len)) > 1:
            raise InputError(
                f"{first.path}: {same[0]} and {same[1]} are the same model, and other seeds are not. "
                "Give each seed its own weights."
            )


def plan_of(
    cell: Variant, path: Path, overrides: Mapping[str, object], loaded: dict[str, ProblemSet]
) -> Plan:
    contract = resolve(cell, path, overrides)
    data = contract.data
    if (key := data.model_dump_json()) not in loaded:
        loaded[key] = load_problems(data, path.parent)
    name, problems, role, sealed, dropped, source_problems, eligible_problems, encoding = loaded[key]
    row_ids = {problem.row_id for problem in problems}
    return Plan(
        path,
        contract,
        problems,
        name,
        draw_examples(contract.prompt, contract.generation.seed, problems),
        role,
        sealed,
        dropped,
        source_problems,
        eligible_problems,
        encoding,
        place=cell.place and cell.place._replace(name=str(overrides.get("name", cell.place.name))),
        notes=benchmark_notes(data.benchmark, row_ids) if data.benchmark else (),
    )
