"""`evaluator nightly`."""

import sys
from pathlib import Path

import click

from evaluator.cli.completion import complete_run
from evaluator.cli.gate import limit_options
from evaluator.cli.hosting import device_options, ray_options, server_options
from evaluator.cli.shell import PATH, contract_arguments, set_option, show, trust_scorer_option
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
    step_minutes: float,
    replay_batches: int,
    device: str,
    gpu_memory: float | None,
    tensor_parallel: int,
    replicas: int | None,
    ray_address: str | None,
    base_url: str | None,
    concurrency: int,
    trust_scorer: bool,
    min_accuracy: float | None,
    max_token_increase: float | None,
    max_slowdown: float | None,
) -> None:
    """Run, replay and gate each contract, by default the baseline and the prompt pair.

    Exit with 1 if any fails, and with 3 if the machine does.
    """
    from evaluator.analysis.comparing.gate import Limits
    from evaluator.api.nightly.history import History
    from evaluator.api.nightly.night import NightOptions, run_night
    from evaluator.contract.overrides import parse_overrides

    options = NightOptions(
        overrides=parse_overrides(assignments),
        devices=DeviceRequest(device, gpu_memory, tensor_parallel, replicas, ray_address),
        server=ServerRequest(base_url, concurrency),
        limits=Limits(
            min_accuracy=min_accuracy, max_token_increase=max_token_increase, max_slowdown=max_slowdown
        ),
        trust_scorer=trust_scorer,
        step_minutes=step_minutes,
        replay_batches=replay_batches,
    )
    night = run_night(paths + arguments, History(history), options)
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
