"""One night: check the machine, run all contracts on one engine, and then replay and gate each."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from evaluator.analysis.summary import summarise_run
from evaluator.commands.nightly.history import STAMP, History, Outcome
from evaluator.commands.nightly.reports import write_broken_machine, write_reports
from evaluator.commands.nightly.steps import StepFailed, flags, run_step
from evaluator.contract.document import read_cells, resolve
from evaluator.contract.overrides import parse_overrides
from evaluator.contract.schema import Contract
from evaluator.errors import EvaluatorError, InputError
from evaluator.files import require_writable
from evaluator.shipped import SHIPPED_CONTRACTS
from evaluator.store.folder import RunFolder, readable_runs

_DEFAULTS = ("baseline.toml", "implicit_direct.toml", "boxed_direct.toml")
_DEVICES = ("device", "gpu_memory", "tensor_parallel")
_FOR_REPLAY = (*_DEVICES, "replicas", "ray_address", "concurrency")
_FOR_RUN = (*_FOR_REPLAY, "set", "trust_scorer")
_FOR_GATE = ("min_accuracy", "max_token_increase", "max_slowdown")

Options = Mapping[str, Any]


class Night(NamedTuple):
    summary: str
    exit_status: int


def run_night(paths: Sequence[Path], kept: History, options: Options) -> Night:
    require_writable(kept.folder)
    overrides = parse_overrides(options["set"])
    kept.runs.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(kept.folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another night is still running in {kept.folder}. Wait for it to end.") from None
    with lock:
        tonight = kept.folder / "nights" / f"{datetime.now(UTC):{STAMP}}"
        tonight.mkdir(parents=True, exist_ok=True)
        outcomes: list[Outcome] = []
        contracts: dict[Path, list[Contract]] = {}
        for path in paths or _default_contracts():
            try:
                cells = [resolve(cell, path, overrides) for cell in read_cells(path)]
                taken = {each.name for others in contracts.values() for each in others}
                if twice := taken.intersection(cell.name for cell in cells):
                    raise InputError(
                        f"an earlier contract is also named {min(twice)}, and a name has one baseline. Rename one."
                    )
                contracts[path] = cells
            except EvaluatorError as error:
                outcomes.append(Outcome(path.stem, failures=[str(error)]))
        if faults := _machine_faults(contracts, kept, options):
            return Night(write_broken_machine(faults, kept, tonight), 3)
        for name, made in _run_all(contracts, kept, options).items():
            outcomes.append(outcome := Outcome(name))
            try:
                if isinstance(made, StepFailed):
                    raise made
                _judge(made, outcome, kept, tonight, options)
            except StepFailed as error:
                outcome.failures.append(str(error))
            write_reports(outcomes, kept, tonight)  # A time limit may end the job before the next.
        return Night(
            write_reports(outcomes, kept, tonight), int(any(outcome.failures for outcome in outcomes))
        )


def _default_contracts() -> list[Path]:
    """A project's own copies come before the shipped ones."""
    return [
        own if (own := Path("contracts", name)).is_file() else SHIPPED_CONTRACTS / name for name in _DEFAULTS
    ]


def _machine_faults(contracts: Mapping[Path, list[Contract]], kept: History, options: Options) -> list[str]:
    """Tries the first local contract. A fault of its own data or model is that contract's, and not the machine's."""
    local = next((path for path, cells in contracts.items() if not cells[0].is_served), None)
    if local is None or options["ray_address"]:
        return []
    try:
        report = run_step(
            options["step_minutes"],
            "doctor",
            "--contract",
            local,
            "--out",
            kept.runs,
            *flags(options, (*_DEVICES, "set")),
        )
    except StepFailed as error:
        return [str(error)]
    failed = [check for check in report["checks"] if check["ok"] is False]
    if failed and failed[0]["name"] in ("data", "model"):
        return _machine_faults(
            {path: cells for path, cells in contracts.items() if path != local}, kept, options
        )
    return [f"doctor, {check['name']}: {check['detail']}" for check in failed]


def _run_all(
    contracts: Mapping[Path, list[Contract]], kept: History, options: Options
) -> dict[str, RunFolder | StepFailed]:
    """Returns each run, or why there is none. What a failure kept from starting is then tried alone."""
    if not contracts:
        return {}
    before = {folder for folder, _ in readable_runs(kept.runs)}
    names = [cell.name for cells in contracts.values() for cell in cells]
    failure = StepFailed("run left no complete run.")
    try:
        given = (f"--contract={path}" for path in contracts)
        run_step(
            options["step_minutes"] * len(names),
            "run",
            *given,
            "--fresh",
            "--out",
            kept.runs,
            *flags(options, _FOR_RUN),
        )
    except StepFailed as error:
        failure = error
    begun = {record.contract: folder for folder, record in readable_runs(kept.runs) if folder not in before}
    made: dict[str, RunFolder | StepFailed] = {
        name: begun[name] if name in begun and begun[name].is_complete else failure for name in names
    }
    for path, cells in contracts.items():
        if len(contracts) > 1 and not any(cell.name in begun for cell in cells):
            made |= _run_all({path: cells}, kept, options)
    return made


def _judge(run: RunFolder, outcome: Outcome, kept: History, tonight: Path, options: Options) -> None:
    step, folder, name = partial(run_step, options["step_minutes"]), run.path, outcome.contract
    outcome.summary = summarise_run(run)
    step("report", folder, "--by", "subject", "--html", tonight / f"{name}.html")
    try:
        replay = step("replay", folder, "--batches", options["replay_batches"], *flags(options, _FOR_REPLAY))
        if replay["differing"] and replay["determinism"] != "none":
            outcome.failures.append(
                f"replay: {replay['differing']} outputs of {replay['replayed']} problems differ."
            )
    except StepFailed as error:
        outcome.failures.append(str(error))

    baseline = kept.baseline(name)
    # With no baseline, the run is held against itself, which leaves the accuracy floor to check.
    junit = ("--junit", tonight / f"{name}.xml")
    gate = step("gate", folder, "--baseline", baseline or folder, *junit, *flags(options, _FOR_GATE))
    failed = [check for check in gate["checks"] if check["passed"] is False]
    outcome.failures += (f"gate, {check['name']}: {check['detail']}" for check in failed)
    if baseline is None:
        outcome.is_first = not outcome.failures
        if outcome.is_first:
            kept.accept(name, folder)
    else:
        outcome.gate = gate
        if gate["changes"]:
            step(
                "compare", baseline, folder, "--rescore", "--html", tonight / f"{name}-against-baseline.html"
            )
