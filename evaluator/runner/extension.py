"""Growing a stored run to more problems, more samples or a higher token limit."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from evaluator.contract.hashes import generation_hash, output_keys
from evaluator.contract.keys import with_defaults
from evaluator.contract.schema import Contract
from evaluator.errors import InputError, listed
from evaluator.runner.job import Job, Lineage
from evaluator.runner.plan import Plan
from evaluator.runner.stored_calls import calls_in
from evaluator.store.folder import RunFolder
from evaluator.store.record import RunRecord, Stage
from evaluator.util.differences import differences

GROWING_KEYS = ("samples", "max_new_tokens")
# More samples may need smaller batches. These change only how the engine rounds.
_BATCHING_KEYS = ("batch_size", "batching")
_SETTABLE = ("name", "data.order", "data.subjects", "data.levels", "generation.", "strategy.", "scoring.")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extension:
    """A plan, and the complete run whose calls it would keep."""

    plan: Plan
    folder: RunFolder

    def refusal(self) -> str | None:
        """Says why the run's outputs cannot stand as part of the plan's, if they cannot."""
        return self.other_rules() or self._lost_problems() or self._cannot_continue() or self.lacks_logprobs()

    def other_rules(self) -> str | None:
        if (
            generation_hash(self._contract, self.record.examples.get("text", ""))
            != self.record.generation_hash
        ):
            return "it was rescored under other scoring.thinking_tags than its outputs were made with"
        old, new = self._old_keys, output_keys(self.plan.contract, self.plan.examples.text)
        free = {f"generation.{key}" for key in (*GROWING_KEYS, *_BATCHING_KEYS, "logprobs")}
        if changed := [key for key in differences(old, new) if key not in free]:
            if changed == ["prompt.examples"]:
                return "one of the new problems is, or is like, a few-shot example of its prompt"
            return f"its outputs were made under another {changed[0]}"
        for key in GROWING_KEYS:
            if self._new[key] < self._old[key]:
                return f"generation.{key} is {self._old[key]:,} there, and can only grow"
        return None

    @property
    def grown(self) -> dict[str, int]:
        """Returns the keys that make the plan larger than the run, with their values."""
        keys = {
            f"generation.{key}": self._new[key] for key in GROWING_KEYS if self._new[key] > self._old[key]
        }
        count = len(self.plan.problems)
        return ({"data.subset": count} if count > self.record.problems else {}) | keys

    def assignments(self) -> list[str] | None:
        """Returns the --set values that turn the run's contract into the plan's, or None if a key must go."""
        changed = differences(self._contract.model_dump(), self.plan.contract.model_dump())
        values = {key: new for key, (_, new) in changed.items() if key.startswith(_SETTABLE)} | self.grown
        if None in values.values():
            return None
        return [f"{key}={new if isinstance(new, str) else json.dumps(new)}" for key, new in values.items()]

    def apply(self, job: Job) -> Job:
        """Returns the job with the stored calls, and with what its record must say of them."""
        record = self.record
        environment = job.sampler.conditions.environment
        if self.plan.contract.is_served and (
            changed := differences(record.environment["server"], environment["server"])
        ):
            raise InputError(
                f"{self.folder.path} cannot be extended: the server has another {', '.join(changed)}, and nothing "
                "else pins its weights. Serve the same model at the same address, or start anew with `run`."
            )
        stored = calls_in(self.folder, continues=self._continues)
        repeatable = self._count_cold_problems(job)
        if repeatable is not None:
            if (again := min(record.problems, len(self.plan.problems)) - repeatable) > 0:
                log.info("The last batch had only %d problems, so it is generated again, whole.", again)
            stored = replace(
                stored, finished={each: stored.finished[each] for each in self.row_ids[:repeatable]}
            )
        tokens = sum(
            stored.tokens[each.row_id] for each in self.plan.problems if each.row_id in stored.finished
        )
        lineage = Lineage(
            source=record,
            copied_keys=("served_model", "keys_not_applied") if self.plan.contract.is_served else (),
            kept_tokens=tokens,
            stages=[*record.stages, self._stage] if repeatable is None else (),
            may_differ_from_cold_run=repeatable is None,
        )
        return replace(job, stored=stored, lineage=lineage)

    @cached_property
    def record(self) -> RunRecord:
        return self.folder.read_record()

    @cached_property
    def row_ids(self) -> list[str]:
        return self._rows["row_id"].unique(maintain_order=True).to_list()

    @cached_property
    def problems(self) -> set[tuple[str, str, str]]:
        """The id, the hash of the text and the reference of each stored problem."""
        return set(self._rows.select("row_id", "problem_sha256", "reference").iter_rows())

    @property
    def output_tokens(self) -> int:
        return int(self._rows["output_tokens"].sum())

    def _count_cold_problems(self, job: Job) -> int | None:
        """Returns how many stored problems can be kept for a cold run's digest, or None if that cannot be had."""
        record = self.record
        contract = self.plan.contract
        count = min(record.problems, len(self.plan.problems))
        if record.may_differ_from_cold_run or record.environment != job.sampler.conditions.environment:
            return None
        if contract.is_independent_of_batches(record.device):
            return record.problems
        is_same_work = not self._continues and all(
            self._new[key] == self._old[key] for key in ("samples", *_BATCHING_KEYS)
        )
        begins_alike = self.row_ids[:count] == [problem.row_id for problem in self.plan.problems[:count]]
        if not (is_same_work and begins_alike and job.sampler.has_same_numerics(record.tuning)):
            return None
        size = contract.generation.batch_size if contract.has_fixed_batches else job.sampler.window
        if record.problems == len(self.plan.problems) or count % size == 0:
            return count
        # A window may hold hours of work, so only a fixed batch is worth generating again.
        return count - count % size if contract.has_fixed_batches else None

    def _lost_problems(self) -> str | None:
        planned = {(problem.row_id, problem.sha256, problem.reference) for problem in self.plan.problems}
        if lost := sorted(row_id for row_id, _, _ in self.problems - planned):
            return f"the new run would lack rows {listed(lost, most=3)}, or have them with another text or answer"
        return None

    def _cannot_continue(self) -> str | None:
        contract = self.plan.contract
        penalties = sorted(contract.generation.penalties.keys() - {"repetition_penalty"})
        if not self._continues or not (contract.is_served or contract.strategy.method.refines or penalties):
            return None
        if contract.is_served:
            why = "a server gives no tokens to go on from"
        elif contract.strategy.method.refines:
            why = "the later calls of self_refine were given them as they are"
        else:
            why = f"generation.{penalties[0]} would forget their tokens"
        return f"a higher generation.max_new_tokens must continue the outputs that were cut off, and {why}"

    def lacks_logprobs(self) -> str | None:
        answered = self._rows.filter(
            pl.col("finish_reason") != "content_filter", pl.col("output_tokens").ne_missing(0)
        )
        if self.plan.contract.asks_for_logprobs and answered["mean_logprob"].has_nulls():
            return "some outputs have no log-probabilities, which generation.logprobs and mean_logprob need"
        return None

    @cached_property
    def _continues(self) -> bool:
        is_higher = self._new["max_new_tokens"] > self._old["max_new_tokens"]
        return bool(is_higher and (self._rows["finish_reason"] == "length").any())

    @property
    def _stage(self) -> Stage:
        generation = {key: self._old[key] for key in (*GROWING_KEYS, *_BATCHING_KEYS)}
        return Stage(
            **self.record.pick("run_id", "environment", "tuning"), generation=generation, row_ids=self.row_ids
        )

    @cached_property
    def _rows(self) -> pl.DataFrame:
        columns = "row_id", "problem_sha256", "reference", "finish_reason", "output_tokens", "mean_logprob"
        with self.folder.reading():
            return self.folder.scan().select(columns).collect()

    @cached_property
    def _contract(self) -> Contract:
        values = self.folder.read_contract()
        return Contract.model_validate(values | {"scoring": with_defaults(values)["scoring"]})

    @property
    def _old_keys(self) -> Mapping[str, Any]:
        return output_keys(self._contract, self.record.examples.get("text", ""))

    @property
    def _old(self) -> Mapping[str, Any]:
        return vars(self._contract.generation)

    @property
    def _new(self) -> Mapping[str, Any]:
        return vars(self.plan.contract.generation)
