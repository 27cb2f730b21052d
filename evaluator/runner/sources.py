"""The first step of a run: finding the stored calls that a plan may keep."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from evaluator.engines.interface import Engine
from evaluator.errors import InputError
from evaluator.runner.extension import GROWING_KEYS, Extension
from evaluator.runner.options import RunOptions
from evaluator.runner.plan import Plan
from evaluator.runner.resume import Wanted, runs_to_resume
from evaluator.store.folder import RunFolder
from evaluator.store.index import Entry, RunIndex
from evaluator.store.parts import list_parts
from evaluator.store.record import RunRecord

log = logging.getLogger(__name__)


class Race(NamedTuple):
    looks: tuple[int, ...]
    contestants: int


class Source(NamedTuple):
    stored: RunFolder | None = None  # a complete run that is the plan's, as far as it goes
    unfinished: RunFolder | None = None  # the plan's run, to resume
    base: Extension | None = None  # a complete run whose calls a new one keeps


def find_sources(
    plans: Sequence[Plan], options: RunOptions, engine: Engine, base: Extension | None, race: Race | None
) -> list[Source]:
    """`base` is the run that `extend` was given."""
    if options.fresh:
        return [Source(base=None if plan.contract.is_served else base) for plan in plans]
    return _stored_sources(
        [Wanted(plan, engine) for plan in plans], RunIndex(options.out), options, base, race
    )


def _stored_sources(
    wanted: Sequence[Wanted], index: RunIndex, options: RunOptions, base: Extension | None, race: Race | None
) -> list[Source]:
    may_take = _server_rule(wanted, index, base, reuse=options.reuse)
    sources = []
    for each in wanted:
        runs = [entry for entry in reversed(index.uses) if may_take(each.plan, entry)]
        if race:
            sources.append(_for_race(each, runs, race))
        elif not base and (options.reuse or options.checkpoints or each.plan.place):
            # A job's checkpoints are not evaluated again for a change of machine.
            found = _complete_run(each, runs, anywhere=bool(options.checkpoints and not options.reuse))
            sources.append(Source(found.folder if found else None))
        else:
            sources.append(Source(base=base))
    open_plans = {
        at: (wanted[at], _history(wanted[at].plan, source, race))
        for at, source in enumerate(sources)
        if race or not source.stored
    }
    for at, folder in runs_to_resume(open_plans, index.runs, may_take).items():
        if not folder.is_complete:
            sources[at] = sources[at]._replace(unfinished=folder)
        elif not race and not folder.read_record().is_stopped:
            sources[at] = Source(folder)
    for each, source in zip(wanted, sources, strict=True):
        if not (race or any(source)):
            _suggest_extension(each, index)
    return sources


def _history(plan: Plan, source: Source, race: Race | None) -> dict[str, Any]:
    """Only a run that grows in stages may go on from one that may differ from a cold run."""
    keys = {"extended_from": source.base and source.base.record.run_id}
    if race:
        return keys | {"scoring_hash": plan.hashes["scoring_hash"]}
    return keys if source.base else keys | {"may_differ_from_cold_run": False}


def _server_rule(
    wanted: Sequence[Wanted], index: RunIndex, base: Extension | None, *, reuse: bool
) -> Callable[[Plan, Entry], bool]:
    """Returns whether a plan may take a run. Nothing pins a server's weights, so its outputs need --reuse.

    A command that was stopped then goes on with its own runs, and takes no older ones.
    """
    served = [each for each in wanted if each.plan.contract.is_served]
    own = {entry.folder for each in served for entry in _of_stopped_command(each, index)}
    at_stake = [base.folder] if base and served else sorted(filter(_has_outputs, own), key=str)
    if at_stake and not reuse:
        raise InputError(
            f"{at_stake[0].path} has outputs of a server, whose weights may have changed since. "
            "If they are the same, pass --reuse to keep those outputs. Else pass --fresh."
        )

    def may_take(plan: Plan, entry: Entry) -> bool:
        if not plan.contract.is_served:
            return True
        return (not own or entry.folder in own) if reuse else not _has_outputs(entry.folder)

    return may_take


def _has_outputs(folder: RunFolder) -> bool:
    return folder.is_complete or bool(list_parts(folder.parts))


def _of_stopped_command(wanted: Wanted, index: RunIndex) -> list[Entry]:
    """Returns the runs that the plan's last command had begun, made or taken, if that command was stopped."""

    def is_plans(entry: Entry) -> bool:
        record = entry.record
        return bool(
            record
            and wanted.is_named(record)
            and not wanted.differences(record, environment=wanted.environment)
        )

    cells = [slot.entry for slot in index.sweep_slots(wanted.plan.place.name)] if wanted.plan.place else []
    is_sweep_stopped = any(entry is None or entry.is_unfinished for entry in cells)
    found = [entry for entry in cells if is_sweep_stopped and entry and is_plans(entry)]
    last = next(filter(is_plans, reversed(index.uses)), None)
    if last and last.record and last.is_unfinished:
        run_ids = {last.record.run_id, last.record.extended_from, *last.record.after_runs}
        found += (entry for entry in index.runs if entry.record and entry.record.run_id in run_ids)
    return found


def _complete_run(wanted: Wanted, runs: Sequence[Entry], *, anywhere: bool) -> Entry | None:
    """Returns the plan's newest sound run: from this environment, unless one from `anywhere` will do."""
    plan = wanted.plan
    found = {
        entry.folder: (entry, record)
        for entry in runs
        if (record := entry.record) and entry.name == plan.contract.name and not entry.is_unfinished
        if record.hashes == plan.hashes_with(record.verdicts_sha256) and not record.may_differ_from_cold_run
        # A run of the same files under no step serves too, as when Python evaluated the checkpoint.
        if entry.step == plan.checkpoint_step or None in (entry.step, plan.checkpoint_step)
    }
    for entry, record in sorted(found.values(), key=lambda run: not wanted.is_named(run[1])):
        if anywhere or record.environment == wanted.environment:
            if entry.folder.damage() is None:
                return entry
            log.warning("%s is damaged, so it is not reused.", entry.folder.path)
    return None


def _for_race(wanted: Wanted, runs: Sequence[Entry], race: Race) -> Source:
    """Takes the stored run of this environment that has the most of the plan's first problems."""
    plan = wanted.plan
    planned = [(problem.row_id, problem.sha256, problem.reference) for problem in plan.problems]

    def needs_no_copy(record: RunRecord) -> bool:
        """It has the plan's name and rules, and is whole or says that such a race stopped it."""
        rules = all(record.hashes[key] == plan.hashes[key] for key in ("generation_hash", "scoring_hash"))
        raced = record.raced and Race(tuple(record.raced.looks), record.raced.contestants)
        return (
            rules
            and record.contract == plan.contract.name
            and (record.problems >= len(planned) or raced == race)
        )

    found = [
        each
        for each in _possible_bases(plan, runs)
        if each.record.environment == wanted.environment
        and not any(f"generation.{key}" in each.grown for key in GROWING_KEYS)
        and not each.lacks_logprobs()
        and each.problems.issuperset(planned[: each.record.problems])
        # A copy of a part of a larger run could not be replayed in that run's batches.
        and (
            each.record.problems <= len(planned)
            or needs_no_copy(each.record)
            or plan.contract.is_independent_of_batches(each.record.device)
        )
    ]
    best = max(
        found,
        key=lambda each: (min(each.record.problems, len(planned)), needs_no_copy(each.record)),
        default=None,
    )
    return Source(best.folder if best and needs_no_copy(best.record) else None, base=best)


def _possible_bases(plan: Plan, runs: Sequence[Entry]) -> Iterator[Extension]:
    """Yields the complete runs that were made under the plan's rules, but perhaps smaller."""
    wanted = plan.contract.model.revision, plan.split
    for folder, record in {entry.folder: entry.record for entry in runs}.items():
        if record and record.generation_hash and (record.model_revision, record.split) == wanted:
            with suppress(InputError, ValidationError):  # It is damaged, or of a later release.
                extension = Extension(plan, folder)
                if folder.is_complete and not extension.other_rules() and extension.row_ids:
                    yield extension


def _suggest_extension(wanted: Wanted, index: RunIndex) -> None:
    """Says which stored run has the most of the plan's outputs, if one has only a part."""
    found = [
        each
        for each in _possible_bases(wanted.plan, index.runs[::-1])
        if each.grown and not each.refusal() and each.assignments()
        if not wanted.plan.contract.is_served or each.record.environment == wanted.environment
    ]
    if best := max(found, key=lambda each: each.output_tokens, default=None):
        log.info(
            "%s has %s of this run's output tokens already. To generate only the rest, stop this and run:\n  %s",
            *(best.folder.path.name, f"{best.output_tokens:,}"),
            best.folder.extend_command(best.assignments() or ()),
        )
