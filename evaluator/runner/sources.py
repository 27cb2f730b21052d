"""The first step of a run: finding the stored calls that a plan may keep."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import ValidationError

from evaluator.engines.interface import Engine
from evaluator.errors import InputError
from evaluator.runner.extension import GROWING_KEYS, Extension
from evaluator.runner.options import RunOptions
from evaluator.runner.plan import Plan
from evaluator.runner.provenance import provenance
from evaluator.store.folder import RunFolder
from evaluator.store.index import Entry, RunIndex
from evaluator.store.parts import list_parts
from evaluator.store.record import RunRecord
from evaluator.util.differences import differences

log = logging.getLogger(__name__)


class Race(NamedTuple):
    looks: tuple[int, ...]
    contestants: int


@dataclass(frozen=True)
class Complete:
    """The plan's run, which needs no more calls."""

    folder: RunFolder


@dataclass(frozen=True)
class Base:
    """A complete run whose calls a new run keeps."""

    extension: Extension
    stands_in: bool = False  # A race takes the run itself, unless it needs more problems than that has.


@dataclass(frozen=True)
class Unfinished:
    """The plan's run, to resume, and the base that it began on."""

    folder: RunFolder
    base: Base | None = None


Source = Complete | Base | Unfinished | None
MayTake = Callable[[Plan, Entry], bool]


def base_of(source: Source) -> Base | None:
    if isinstance(source, Unfinished):
        return source.base
    return source if isinstance(source, Base) else None


@dataclass(frozen=True)
class RunQuery:
    """Matches stored runs to a plan and its environment."""

    plan: Plan
    engine: Engine
    required_record_keys: Mapping[str, Any] = field(default_factory=dict)  # of a run that is to be resumed

    @cached_property
    def environment(self) -> dict[str, Any]:
        return self.engine.environment(self.plan.contract)

    def is_named(self, record: RunRecord) -> bool:
        return (
            record.contract == self.plan.contract.name and record.checkpoint_step == self.plan.checkpoint_step
        )

    def differences(self, record: RunRecord, **keys: Any) -> list[str]:
        """Names the hashes, and those of the given keys of run.json, in which a run differs."""
        hashes = self.plan.hashes_with(record.verdicts_sha256)  # Other corrections need no other outputs.
        return list(differences(record.planned_hashes | record.pick(*keys), hashes | keys))

    def obstacles_to_resuming(self, record: RunRecord) -> list[str]:
        """Names the keys of run.json that keep a run from being resumed for the plan."""
        return self.differences(
            record,
            versions=provenance()["versions"],
            environment=self.environment,
            **self.required_record_keys,
        )


def sources_for_run(plans: Sequence[Plan], options: RunOptions, engine: Engine) -> list[Source]:
    """Returns for each plan a complete run that may be reused, or else one to resume, or else nothing."""
    if options.fresh:
        return [None] * len(plans)
    index = RunIndex(options.out)
    # Only a run that grows in stages may go on from one that may differ from a cold run.
    required = {"extended_from": None, "may_differ_from_cold_run": False}
    queries = [RunQuery(plan, engine, required) for plan in plans]
    may_take = _server_rule(queries, index, reuse=options.reuse)

    sources: dict[int, Source] = {}
    for position, query in enumerate(queries):
        if options.reuse or options.checkpoints or query.plan.place:
            # A job's checkpoints are not evaluated again for a change of machine.
            anywhere = bool(options.checkpoints and not options.reuse)
            if entry := _complete_run(query, _newest_first(query.plan, index, may_take), anywhere=anywhere):
                sources[position] = Complete(entry.folder)

    others = {position: query for position, query in enumerate(queries) if position not in sources}
    left = _runs_left_behind(others, index.runs, may_take)
    for position, query in others.items():
        sources[position] = _taken_up(left.get(position), None)
        if sources[position] is None:
            _suggest_extension(query, index)
    return [sources[position] for position in range(len(plans))]


def source_for_extension(plan: Plan, extension: Extension, options: RunOptions, engine: Engine) -> Source:
    """Returns the run that `extend` was given as a base, or what a stopped `extend` has made of it."""
    base = Base(extension)
    if options.fresh:
        return None if plan.contract.is_served else base
    if plan.contract.is_served and not options.reuse:
        raise _needs_reuse(extension.folder)
    index = RunIndex(options.out)
    query = RunQuery(plan, engine, {"extended_from": extension.record.run_id})
    left = _runs_left_behind({0: query}, index.runs, _server_rule([query], index, reuse=options.reuse))
    return _taken_up(left.get(0), base)


def sources_for_race(plans: Sequence[Plan], race: Race, options: RunOptions, engine: Engine) -> list[Source]:
    """Returns for each plan the stored run that has the most of its first problems, and any run to resume."""
    if options.fresh:
        return [None] * len(plans)
    index = RunIndex(options.out)
    queries = [RunQuery(plan, engine) for plan in plans]
    may_take = _server_rule(queries, index, reuse=options.reuse)
    bases = [_base_for_race(query, _newest_first(query.plan, index, may_take), race) for query in queries]

    resuming = {}
    for position, (query, base) in enumerate(zip(queries, bases, strict=True)):
        required = {
            "extended_from": base.extension.record.run_id if base else None,
            "scoring_hash": query.plan.hashes["scoring_hash"],
        }
        resuming[position] = replace(query, required_record_keys=required)
    left = _runs_left_behind(resuming, index.runs, may_take)
    unfinished = {position: folder for position, folder in left.items() if not folder.is_complete}
    return [
        Unfinished(unfinished[position], base) if position in unfinished else base
        for position, base in enumerate(bases)
    ]


def _newest_first(plan: Plan, index: RunIndex, may_take: MayTake) -> list[Entry]:
    return [entry for entry in reversed(index.uses) if may_take(plan, entry)]


def _taken_up(left: RunFolder | None, base: Base | None) -> Source:
    """Returns the source of a plan for which a stopped command may have left a run."""
    if left is None:
        return base
    if not left.is_complete:
        return Unfinished(left, base)
    return base if left.read_record().is_stopped else Complete(left)


def _runs_left_behind(
    queries: Mapping[int, RunQuery], runs: Sequence[Entry], may_take: MayTake
) -> dict[int, RunFolder]:
    """Returns each plan's unfinished run, or the one that the same command completed before it was stopped."""
    generated = {
        entry.folder: (entry, entry.record)
        for entry in reversed(runs)
        if entry.record and entry.record.origin == "generated"
    }
    chosen: dict[int, RunFolder] = {}

    def candidates(query: RunQuery, folders: Sequence[RunFolder]) -> Iterator[tuple[RunFolder, RunRecord]]:
        for folder in folders:
            entry, record = generated[folder]
            if query.is_named(record) and folder not in chosen.values() and may_take(query.plan, entry):
                yield folder, record

    def choose_among(folders: Sequence[RunFolder]) -> None:
        for position in sorted(queries.keys() - chosen.keys(), reverse=True):
            for folder, record in candidates(queries[position], folders):
                if not queries[position].obstacles_to_resuming(record) and not folder.damage():
                    chosen[position] = folder
                    break

    # A run that still has parts/ was stopped at the latest while it cleaned up.
    unfinished = [
        folder for folder, (entry, _) in generated.items() if entry.is_unfinished or folder.parts.exists()
    ]
    choose_among(unfinished)
    earlier = {
        run_id
        for folder, (_, record) in generated.items()
        if folder in chosen.values()
        for run_id in record.after_runs
    }
    choose_among([folder for folder, (_, record) in generated.items() if record.run_id in earlier])

    for position in sorted(queries.keys() - chosen.keys()):
        for folder, record in candidates(queries[position], unfinished):
            keys = queries[position].obstacles_to_resuming(record)
            why = f"it has another {', '.join(keys)}" if keys else "it is damaged"
            log.warning("%s is not resumed, as %s. Starting a new run.", folder.path, why)
            break
    return chosen


def _server_rule(queries: Sequence[RunQuery], index: RunIndex, *, reuse: bool) -> MayTake:
    """Returns a test of whether a plan may take a run. Nothing pins a server's weights, so its outputs need --reuse.

    A command that was stopped then goes on with its own runs, and takes no older ones.
    """
    served = [query for query in queries if query.plan.contract.is_served]
    own = {entry.folder for query in served for entry in _of_stopped_command(query, index)}
    at_stake = sorted(filter(_has_outputs, own), key=str)
    if at_stake and not reuse:
        raise _needs_reuse(at_stake[0])

    def may_take(plan: Plan, entry: Entry) -> bool:
        if not plan.contract.is_served:
            return True
        if reuse:
            return not own or entry.folder in own
        return not _has_outputs(entry.folder)

    return may_take


def _needs_reuse(folder: RunFolder) -> InputError:
    return InputError(
        f"{folder.path} has outputs of a server, whose weights may have changed since. "
        "If they are the same, pass --reuse to keep those outputs. Else pass --fresh."
    )


def _has_outputs(folder: RunFolder) -> bool:
    return folder.is_complete or bool(list_parts(folder.parts))


def _of_stopped_command(query: RunQuery, index: RunIndex) -> list[Entry]:
    """Returns the runs that the plan's last command had begun, made or taken, if that command was stopped."""

    def is_plans(entry: Entry) -> bool:
        record = entry.record
        return bool(
            record and query.is_named(record) and not query.differences(record, environment=query.environment)
        )

    cells = [slot.entry for slot in index.sweep_slots(query.plan.place.name)] if query.plan.place else []
    is_sweep_stopped = any(entry is None or entry.is_unfinished for entry in cells)
    found = [entry for entry in cells if is_sweep_stopped and entry and is_plans(entry)]
    last = next(filter(is_plans, reversed(index.uses)), None)
    if last and last.record and last.is_unfinished:
        run_ids = {last.record.run_id, last.record.extended_from, *last.record.after_runs}
        found += (entry for entry in index.runs if entry.record and entry.record.run_id in run_ids)
    return found


def _complete_run(query: RunQuery, runs: Sequence[Entry], *, anywhere: bool) -> Entry | None:
    """Returns the plan's newest sound run: from this environment, unless one from `anywhere` will do."""
    plan = query.plan
    found = {
        entry.folder: (entry, record)
        for entry in runs
        if (record := entry.record) and entry.name == plan.contract.name and not entry.is_unfinished
        if record.hashes == plan.hashes_with(record.verdicts_sha256) and not record.may_differ_from_cold_run
        # A run of the same files under no step serves too, as when Python evaluated the checkpoint.
        if entry.step == plan.checkpoint_step or None in (entry.step, plan.checkpoint_step)
    }
    for entry, record in sorted(found.values(), key=lambda run: not query.is_named(run[1])):
        if anywhere or record.environment == query.environment:
            if entry.folder.damage() is None:
                return entry
            log.warning("%s is damaged, so it is not reused.", entry.folder.path)
    return None


def _possible_bases(plan: Plan, runs: Sequence[Entry]) -> Iterator[Extension]:
    """Yields the complete runs that were made under the plan's rules, but perhaps smaller."""
    wanted = plan.contract.model.revision, plan.split
    for folder, record in {entry.folder: entry.record for entry in runs}.items():
        if record and record.generation_hash and (record.model_revision, record.split) == wanted:
            with suppress(InputError, ValidationError):  # It is damaged, or of a later release.
                extension = Extension(plan, folder)
                if folder.is_complete and not extension.other_rules() and extension.row_ids:
                    yield extension


def _suggest_extension(query: RunQuery, index: RunIndex) -> None:
    """Says which stored run has the most of the plan's outputs, if one has only a part."""
    found = [
        each
        for each in _possible_bases(query.plan, index.runs[::-1])
        if each.grown and not each.refusal() and each.assignments()
        if not query.plan.contract.is_served or each.record.environment == query.environment
    ]
    if best := max(found, key=lambda each: each.output_tokens, default=None):
        log.info(
            "%s has %s of this run's output tokens already. To generate only the rest, stop this and run:\n  %s",
            *(best.folder.path.name, f"{best.output_tokens:,}"),
            best.folder.extend_command(best.assignments() or ()),
        )


def _base_for_race(query: RunQuery, runs: Sequence[Entry], race: Race) -> Base | None:
    """Returns the stored run of this environment that has the most of the plan's first problems."""
    plan = query.plan
    planned = [(problem.row_id, problem.sha256, problem.reference) for problem in plan.problems]

    def stands_in(record: RunRecord) -> bool:
        """Returns whether a run has the plan's name and rules, and is whole or was stopped by such a race."""
        has_rules = all(record.hashes[key] == plan.hashes[key] for key in ("generation_hash", "scoring_hash"))
        raced = record.raced and Race(tuple(record.raced.looks), record.raced.contestants)
        return (
            has_rules
            and record.contract == plan.contract.name
            and (record.problems >= len(planned) or raced == race)
        )

    def is_usable(extension: Extension) -> bool:
        record = extension.record
        if record.environment != query.environment or extension.lacks_logprobs():
            return False
        if any(f"generation.{key}" in extension.grown for key in GROWING_KEYS):
            return False
        if not extension.problems.issuperset(planned[: record.problems]):
            return False
        # A copy of a part of a larger run could not be replayed in that run's batches.
        return (
            record.problems <= len(planned)
            or stands_in(record)
            or plan.contract.is_independent_of_batches(record.device)
        )

    bases = [Base(each, stands_in(each.record)) for each in _possible_bases(plan, runs) if is_usable(each)]
    return max(
        bases,
        key=lambda base: (min(base.extension.record.problems, len(planned)), base.stands_in),
        default=None,
    )
