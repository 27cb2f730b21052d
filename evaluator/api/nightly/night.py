"""One night: check the machine, run all contracts on one engine, and then replay and gate each."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from evaluator.analysis.cells import Contender
from evaluator.analysis.comparing.comparison import compare
from evaluator.analysis.comparing.gate import Limits, gate
from evaluator.analysis.comparing.pairing import pair_up
from evaluator.analysis.report import build_report
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import summarise
from evaluator.api.doctor import examine
from evaluator.api.nightly.history import STAMP, History, NightResult
from evaluator.api.nightly.reports import write_broken_machine, write_reports
from evaluator.api.nightly.steps import step
from evaluator.api.replay import replay
from evaluator.api.running import carry_out
from evaluator.contract.document import read_cells, resolve
from evaluator.contract.schema import Contract
from evaluator.engines.endpoint.client import ServerRequest
from evaluator.engines.engines import Engines
from evaluator.engines.local.open_host import open_host
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.engines.local.worker.host import LocalHost
from evaluator.errors import EvaluatorError, InputError
from evaluator.report.gate import junit_xml, with_cause
from evaluator.report.progress import TerminalProgress
from evaluator.report.web.page import comparison_page, report_page
from evaluator.runner.advance import Done
from evaluator.runner.options import RunOptions
from evaluator.store.folder import RunFolder
from evaluator.store.index import RunIndex
from evaluator.util.files import require_writable, write_atomically
from evaluator.util.shipped import SHIPPED_CONTRACTS

_DEFAULTS = ("baseline.toml", "implicit_direct.toml", "boxed_direct.toml")

Contracts = Mapping[Path, list[Contract]]  # each file's cells


@dataclass(frozen=True)
class NightOptions:
    overrides: Mapping[str, object]
    devices: DeviceRequest
    server: ServerRequest
    limits: Limits
    trust_scorer: bool
    step_minutes: float
    replay_batches: int


class Night(NamedTuple):
    summary: str
    exit_status: int


def run_night(paths: Sequence[Path], kept: History, options: NightOptions) -> Night:
    require_writable(kept.folder)
    kept.runs.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(kept.folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another night is still running in {kept.folder}. Wait for it to end.") from None
    with lock:
        began = datetime.now(UTC)
        tonight = kept.folder / "nights" / f"{began:{STAMP}}"
        tonight.mkdir(parents=True, exist_ok=True)
        try:
            return _night(paths or _default_contracts(), kept, tonight, options)
        except KeyboardInterrupt:
            for entry in RunIndex(kept.runs).runs:
                if entry.is_unfinished and entry.used_at >= began:  # No later night would resume it.
                    shutil.rmtree(entry.folder.path, ignore_errors=True)
            if not (tonight / "night.json").exists():
                shutil.rmtree(tonight, ignore_errors=True)
            raise


def _night(paths: Sequence[Path], kept: History, tonight: Path, options: NightOptions) -> Night:
    outcomes: list[NightResult] = []
    contracts: dict[Path, list[Contract]] = {}
    for path in paths:
        try:
            cells = [resolve(cell, path, options.overrides) for cell in read_cells(path)]
            taken = {each.name for others in contracts.values() for each in others}
            if twice := taken.intersection(cell.name for cell in cells):
                raise InputError(
                    f"an earlier contract is also named {min(twice)}, and a name has one baseline. Rename one."
                )
            contracts[path] = cells
        except EvaluatorError as error:
            outcomes.append(NightResult(path.stem, failures=[str(error)]))
    if faults := _machine_faults(contracts, kept, options):
        return Night(write_broken_machine(faults, kept, tonight), 3)
    for name, made in _run_all(contracts, kept, options).items():
        outcomes.append(outcome := NightResult(name))
        try:
            if isinstance(made, EvaluatorError):
                raise made
            _replay_and_gate(made, outcome, kept, tonight, options)
        except EvaluatorError as error:
            outcome.failures.append(str(error))
        write_reports(outcomes, kept, tonight)  # A time limit may end the job before the next.
    return Night(write_reports(outcomes, kept, tonight), int(any(outcome.failures for outcome in outcomes)))


def _default_contracts() -> list[Path]:
    """Returns the default contracts: a project's own copies, or else the shipped ones."""
    return [
        own if (own := Path("contracts", name)).is_file() else SHIPPED_CONTRACTS / name for name in _DEFAULTS
    ]


def _machine_faults(contracts: Contracts, kept: History, options: NightOptions) -> list[str]:
    """Tries the first local contract. A fault of its own data or model is that contract's, and not the machine's."""
    for path, cells in contracts.items():
        if cells[0].is_served or options.devices.ray_address:
            continue
        try:
            with step("doctor", options.step_minutes), closing(LocalHost(options.devices)) as host:
                checks = examine(path, options.overrides, kept.runs, host).checks
        except EvaluatorError as error:
            return [str(error)]
        failed = [check for check in checks if not check.ok]
        if not failed or failed[0].name not in ("data", "model"):
            return [f"doctor, {check.name}: {check.detail}" for check in failed]
    return []


def _run_all(
    contracts: Contracts, kept: History, options: NightOptions
) -> dict[str, RunFolder | EvaluatorError]:
    """Returns each run, or why there is none."""
    made: dict[str, RunFolder | EvaluatorError] = {}
    settings = RunOptions(
        overrides=options.overrides, out=kept.runs, fresh=True, trust_scorer=options.trust_scorer
    )

    def keep(done: Done) -> None:
        made[done.plan.contract.name] = done.folder

    with closing(Engines(open_host(options.devices), options.server)) as engine:
        for path, cells in contracts.items():
            try:
                with step("run", options.step_minutes * len(cells)):
                    if failure := carry_out([path], settings, engine, keep).failure:
                        raise failure
            except EvaluatorError as error:
                made |= {cell.name: error for cell in cells if cell.name not in made}
    return {cell.name: made[cell.name] for cells in contracts.values() for cell in cells}


def _replay_and_gate(
    folder: RunFolder, outcome: NightResult, kept: History, tonight: Path, options: NightOptions
) -> None:
    name = outcome.contract
    minutes = options.step_minutes
    run = StoredRun.open(folder)
    outcome.summary = summarise(run)
    with step("report", minutes):
        write_atomically(tonight / f"{name}.html", report_page(run, build_report(run, ["subject"])))
    try:
        with (
            step("replay", minutes),
            closing(Engines(open_host(options.devices), options.server)) as engine,
            engine.in_use(),
        ):
            again = replay(
                folder,
                {},
                options.replay_batches,
                engine,
                TerminalProgress(),
                trust_scorer=options.trust_scorer,
            )
        if again.differing and again.determinism != "none":
            outcome.failures.append(f"replay: {again.differing} outputs of {again.replayed} problems differ.")
    except EvaluatorError as error:
        outcome.failures.append(str(error))

    accepted = kept.baseline(name)
    with step("gate", minutes):
        # With no baseline, the run is held against itself, which leaves the accuracy floor to check.
        baseline = StoredRun.open(RunFolder(accepted)) if accepted else run
        result = with_cause(gate(run, baseline, options.limits))
        write_atomically(tonight / f"{name}.xml", junit_xml(result))
    outcome.failures += (
        f"gate, {check.name}: {check.detail}" for check in result.checks if check.passed is False
    )
    if accepted is None:
        outcome.is_first = not outcome.failures
        if outcome.is_first:
            kept.accept(name, folder.path)
        return
    outcome.gate = result
    if result.changes:
        with step("compare", minutes):
            pairs = pair_up(Contender.of(baseline), [Contender.of(run)], common=False, rescore=True)
            page = tonight / f"{name}-against-baseline.html"
            write_atomically(page, comparison_page(pairs, compare(pairs)))
            outcome.comparison_page = page
