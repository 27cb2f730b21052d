"""`evaluator nightly`."""

import sys
from pathlib import Path
from typing import Any

import click

from evaluator.cli.completion import complete_run
from evaluator.cli.gate import limit_options
from evaluator.cli.hosting import device_options, ray_options, server_options
from evaluator.cli.shell import PATH, contract_arguments, set_option, show, take_flags, trust_scorer_option
from evaluator.engines.endpoint.client import ServerRequest
from evaluator.engines.local.sizing.hardware import DeviceRequest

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
@click.option(
    "--replay-batches",
    default=2,
    show_default=True,
    type=click.IntRange(1),
    help="How many to generate again.",
)
@set_option
@device_options
@ray_options
@server_options
@trust_scorer_option
@limit_options
def run(
    arguments: tuple[Path, ...],
    paths: tuple[Path, ...],
    history: Path,
    assignments: tuple[str, ...],
    **flags: Any,
) -> None:
    """Run, replay and gate each contract, by default the baseline and the prompt pair.

    Exit with 1 if any fails, and with 3 if the machine does.
    """
    from evaluator.analysis.comparing.gate import Limits
    from evaluator.api.nightly.history import History
    from evaluator.api.nightly.night import NightOptions, run_night
    from evaluator.contract.overrides import parse_overrides

    groups = take_flags(DeviceRequest, flags), take_flags(ServerRequest, flags), take_flags(Limits, flags)
    night = run_night(
        paths + arguments,
        History(history),
        NightOptions(parse_overrides(assignments), *groups, **flags),
    )
    show(night.summary)
    sys.exit(night.exit_status)


@nightly.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...", shell_complete=complete_run)
@_history_option
def accept(runs: tuple[str, ...], history: Path) -> None:
    """Make each RUN, or the newest of a contract or a sweep, a baseline."""
    from evaluator.api.nightly.history import History, accept_runs

    for contract, run in accept_runs(runs, History(history)).items():
        show(f"The baseline of {contract} is now {run.name}.")
