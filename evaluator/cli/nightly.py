"""`evaluator nightly`."""

import sys
from pathlib import Path
from typing import Any

import click

from evaluator.cli.shell import PATH, contract_arguments, show

_history_option = click.option(
    "--history",
    type=PATH,
    default="nightly",
    show_default=True,
    metavar="DIR",
    help="Kept from night to night.",
)


@click.group()
def nightly() -> None:
    """Run contracts each night, and hold them against accepted baselines."""


@nightly.command()
@contract_arguments
@_history_option
@click.option(
    "--step-minutes",
    default=60.0,
    type=click.FloatRange(0, 1e6, min_open=True),
    show_default=True,
    help="A step that takes longer fails.",
)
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
@click.option("--concurrency", type=int)
@click.option("--trust-scorer", is_flag=True)
@click.option("--min-accuracy", type=click.FloatRange(0, 1))
@click.option("--max-token-increase", type=click.FloatRange(0))
@click.option("--max-slowdown", type=click.FloatRange(0))
def run(arguments: tuple[Path, ...], paths: tuple[Path, ...], history: Path, **options: Any) -> None:
    """Run, replay and gate each contract, by default the baseline and the prompt pair.

    Exit with 1 if any fails, and with 3 if the machine does.
    """
    from evaluator.commands.nightly.history import History
    from evaluator.commands.nightly.night import run_night

    night = run_night(paths + arguments, History(history), options)
    show(night.summary)
    sys.exit(night.exit_status)


@nightly.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@_history_option
def accept(runs: tuple[str, ...], history: Path) -> None:
    """Make each RUN, or the newest of a contract or a sweep, a baseline."""
    from evaluator.commands.nightly.history import History, accept_runs

    for contract, run in accept_runs(runs, History(history)).items():
        show(f"The baseline of {contract} is now {run.name}.")
