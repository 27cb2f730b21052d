"""The nightly job: run, replay, gate and report. docs/nightly.md describes it.

python scripts/nightly.py --help
"""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import click
from filelock import FileLock, Timeout

from evaluator.cli.shell import PATH, Shell, show
from evaluator.errors import InputError
from evaluator.files import require_writable, write_atomically
from evaluator.report.document import Block, as_markdown
from evaluator.report.gate import gate_blocks
from evaluator.report.layout import number
from evaluator.report.series import strict_share
from evaluator.report.web.page import trend_page
from evaluator.store.lookup import find_run

CONTRACTS = Path(__file__).resolve().parent.parent / "contracts"
DEFAULT_CONTRACTS = [CONTRACTS / f"{name}.toml" for name in ("baseline", "implicit_direct", "boxed_direct")]
_STAMP = "%Y%m%dT%H%M%SZ"
_FOR_REPLAY = ("device", "gpu_memory", "tensor_parallel", "replicas", "ray_address")
_FOR_RUN = (*_FOR_REPLAY, "set", "trust_scorer")
_FOR_GATE = ("min_accuracy", "max_token_increase", "max_slowdown")

history_option = click.option(
    "--history",
    type=PATH,
    default="nightly",
    show_default=True,
    metavar="DIR",
    help="Kept from night to night.",
)


class StepFailed(Exception):
    pass


@dataclass
class Outcome:
    contract: str
    summary: dict[str, Any] | None = None
    gate: dict[str, Any] | None = None
    failures: list[str] = field(default_factory=list)
    is_first: bool = False

    @property
    def result(self) -> str:
        return (
            "FAILED" if self.failures else "no baseline: recorded as the first" if self.is_first else "passed"
        )


@dataclass(frozen=True)
class History:
    folder: Path

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    def baseline_file(self, contract: str) -> Path:
        return self.folder / "baselines" / f"{contract}.txt"

    def baseline(self, contract: str) -> Path | None:
        """The last line: the earlier ones are the record of what was accepted when."""
        file = self.baseline_file(contract)
        if not file.exists():
            return None
        if not (words := file.read_text().split()) or not (self.runs / words[-1] / "run.json").exists():
            raise StepFailed(f"the baseline that {file} names is gone. Restore it, or accept another.")
        return self.runs / words[-1]

    def accept(self, contract: str, run: Path) -> None:
        file = self.baseline_file(contract)
        file.parent.mkdir(exist_ok=True)
        earlier = file.read_text() if file.exists() else ""
        write_atomically(file, f"{earlier}{datetime.now(UTC):{_STAMP}} {run.name}\n")

    def nights(self) -> list[tuple[datetime, Outcome]]:
        found = []
        for file in sorted(self.folder.glob("nights/*/night.json")):
            try:
                when = datetime.strptime(file.parent.name, _STAMP)
                found += [(when, Outcome(**outcome)) for outcome in json.loads(file.read_bytes())]
            except (ValueError, TypeError):
                click.echo(f"Warning: {file} is damaged, so the trend leaves it out.", err=True)
        return found


@click.group(cls=Shell)
@click.option("--traceback", is_flag=True, hidden=True)
def main(traceback: bool) -> None:
    """The nightly job."""


@main.command()
@click.option(
    "--contract", "contracts", type=PATH, multiple=True, help="[default: the baseline and the prompt pair]"
)
@history_option
@click.option("--step-minutes", default=60.0, show_default=True, help="A step that takes longer fails.")
@click.option("--replay-batches", default=2, show_default=True, type=click.IntRange(1))
@click.option(
    "--set",
    multiple=True,
    metavar="KEY=VALUE",
    help="This and the rest are as in `evaluator run` and `gate`.",
)
@click.option("--device")
@click.option("--gpu-memory", type=float)
@click.option("--tensor-parallel", type=int)
@click.option("--replicas", type=int)
@click.option("--ray-address")
@click.option("--trust-scorer", is_flag=True)
@click.option("--min-accuracy", type=click.FloatRange(0, 1))
@click.option("--max-token-increase", type=click.FloatRange(0))
@click.option("--max-slowdown", type=click.FloatRange(0))
def run(contracts: Sequence[Path], history: Path, **options: Any) -> None:
    """Run, replay and gate each contract; exit with 1 if any fails."""
    require_writable(history)
    kept = History(history)
    kept.runs.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(history / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another night is still running in {history}. Wait for it to end.") from None
    with lock:
        tonight = history / "nights" / f"{datetime.now(UTC):{_STAMP}}"
        tonight.mkdir(parents=True)
        outcomes: list[Outcome] = []
        for path in contracts or DEFAULT_CONTRACTS:
            outcomes.append(outcome := Outcome(path.stem))
            try:
                _evaluate(path, outcome, kept, tonight, options)
            except StepFailed as error:
                outcome.failures.append(str(error))
            summary = _write_reports(outcomes, kept, tonight)  # each time, as a time limit may end the job
    show(summary)
    sys.exit(1 if any(outcome.failures for outcome in outcomes) else 0)


@main.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@history_option
def accept(runs: Sequence[str], history: Path) -> None:
    """Make each RUN, or a contract's newest, the baseline of its contract."""
    kept = History(history)
    folders = [find_run(given, kept.runs, latest=True) for given in runs]
    for folder in folders:
        if not folder.is_complete:
            raise InputError(f"{folder.path} is not complete. Give the folder of a run that is.")
        if not folder.path.resolve().parent.samefile(kept.runs):
            raise InputError(f"{folder.path} is not in {kept.runs}, so it would not be kept. Copy it there.")
    for folder in folders:
        kept.accept(contract := folder.read_record().contract, folder.path.resolve())
        show(f"The baseline of {contract} is now {folder.path.name}.")


def _evaluate(path: Path, outcome: Outcome, kept: History, tonight: Path, options: dict[str, Any]) -> None:
    """Each step is a process of its own, so that a crash ends only that step."""
    step = partial(_evaluator, options["step_minutes"])
    summary = step("run", "--contract", path, "--fresh", "--out", kept.runs, *_flags(options, _FOR_RUN))
    outcome.summary, outcome.contract = summary, summary["contract"]
    folder, name = Path(summary["run"]), outcome.contract
    step("report", folder, "--by", "subject", "--html", tonight / f"{name}.html")
    try:
        replay = step("replay", folder, "--batches", options["replay_batches"], *_flags(options, _FOR_REPLAY))
        if replay["differing"] and replay["determinism"] != "none":
            outcome.failures.append(
                f"replay: {replay['differing']} outputs of {replay['replayed']} problems differ."
            )
    except StepFailed as error:
        outcome.failures.append(str(error))

    baseline = kept.baseline(name)
    # With no baseline, the run is held against itself, which leaves the accuracy floor to check.
    junit = ("--junit", tonight / f"{name}.xml")
    gate = step("gate", folder, "--baseline", baseline or folder, *junit, *_flags(options, _FOR_GATE))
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


def _flags(options: dict[str, Any], names: Sequence[str]) -> list[str]:
    flags = []
    for name in names:
        flag, given = f"--{name.replace('_', '-')}", options[name]
        if isinstance(given, bool):
            flags += [flag] * given
        elif given is not None:
            flags += (f"{flag}={value}" for value in (given if isinstance(given, tuple) else [given]))
    return flags


def _evaluator(minutes: float, command: str, *arguments: object) -> Any:
    """The command's JSON, also where it is a check that said no."""
    started = monotonic()
    words = [sys.executable, "-m", "evaluator", command, *map(str, arguments), "--json"]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(words, stdout=output, stderr=subprocess.PIPE) as process,
    ):
        assert process.stderr is not None
        last, limit = "", threading.Timer(60 * minutes, process.kill)
        limit.daemon = True
        limit.start()
        for line in process.stderr:
            last = line.decode(errors="replace").rstrip() or last
            click.echo(last, err=True)
        status = process.wait()
        limit.cancel()
        output.seek(0)
        document = output.read()
    if status and monotonic() - started >= 60 * minutes:
        raise StepFailed(
            f"{command} was stopped after {minutes:g} minutes. If that is too few, raise --step-minutes."
        )
    if status not in (0, 1) or not document:
        raise StepFailed(f"{command} ended with status {status}: {last}")
    return json.loads(document)


def _write_reports(outcomes: Sequence[Outcome], kept: History, tonight: Path) -> str:
    write_atomically(tonight / "night.json", json.dumps(list(map(asdict, outcomes)), indent=1))
    headings = ("result", "accuracy", "strict format", "output tokens", "tokens a second")
    failures = [f"{outcome.contract}: {failure}" for outcome in outcomes for failure in outcome.failures]
    table = Block(
        f"Night {tonight.name}",
        ("contract", *headings),
        [(o.contract, *_cells(o)) for o in outcomes],
        failures,
        2,
    )
    summary = (
        as_markdown([table, *(block for o in outcomes if o.gate for block in gate_blocks(o.gate))]) + "\n"
    )
    for folder in (tonight, kept.folder):
        write_atomically(folder / "summary.md", summary)

    nights = kept.nights()
    names = dict.fromkeys(outcome.contract for _, outcome in nights)
    lines = {
        name: [(when, o.summary) for when, o in nights if o.contract == name and o.summary] for name in names
    }
    tables = [
        Block(
            name,
            ("night", *headings),
            [(f"{when:%Y-%m-%d %H:%M}", *_cells(o)) for when, o in nights[::-1] if o.contract == name],
            (),
            2,
        )
        for name in names
    ]
    write_atomically(
        kept.folder / "trend.html", trend_page({name: line for name, line in lines.items() if line}, tables)
    )
    return summary


def _cells(outcome: Outcome) -> tuple[str, ...]:
    if (summary := outcome.summary) is None:
        return outcome.result, "-", "-", "-", "-"
    shares = f"{summary['accuracy']:.1%}", f"{strict_share(summary):.1%}"
    return (
        outcome.result,
        *shares,
        number(summary["output_tokens"]),
        number(summary["output_tokens_per_second"]),
    )


if __name__ == "__main__":
    main()
