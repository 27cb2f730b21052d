"""The commands that load a model to check something, and store nothing."""

import sys
from contextlib import closing
from pathlib import Path

import click

from evaluator.cli.completion import complete_run
from evaluator.cli.hosting import device_options, open_engines, ray_options, server_options
from evaluator.cli.shell import (
    CONTRACT,
    json_option,
    out_option,
    set_option,
    show,
    show_json,
    trust_scorer_option,
)
from evaluator.engines.endpoint.client import ServerRequest
from evaluator.engines.local.sizing.hardware import DeviceRequest


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--batches", type=click.IntRange(min=1), metavar="N", help="Only the first N batches.")
@set_option
@out_option
@device_options
@ray_options
@server_options
@trust_scorer_option
@json_option
def replay(
    run: str,
    batches: int | None,
    assignments: tuple[str, ...],
    out: Path,
    device: str,
    gpu_memory: float | None,
    tensor_parallel: int,
    replicas: int | None,
    ray_address: str | None,
    base_url: str | None,
    concurrency: int,
    trust_scorer: bool,
    as_json: bool,
) -> None:
    """Generate a run again; exit with 1 if any output differs."""
    devices = DeviceRequest(device, gpu_memory, tensor_parallel, replicas, ray_address)
    with open_engines(devices, ServerRequest(base_url, concurrency)) as engine:
        from evaluator.api.replay import replay as replay_run
        from evaluator.contract.overrides import parse_overrides
        from evaluator.report.progress import TerminalProgress
        from evaluator.report.replay import replay_text
        from evaluator.store.index import RunIndex

        folder = RunIndex(out).find(run).folder
        with engine.in_use():
            result = replay_run(
                folder,
                parse_overrides(assignments),
                batches,
                engine,
                TerminalProgress(),
                trust_scorer=trust_scorer,
            )
        engine.close()
        if as_json:
            show_json(result)
        else:
            show(replay_text(result))
        sys.exit(1 if result.differing else 0)


@click.command()
@click.option(
    "--contract",
    "path",
    type=CONTRACT,
    metavar="FILE",
    help="The contract to try.  [default: the quickstart]",
)
@set_option
@out_option
@device_options
@json_option
def doctor(
    path: Path | None,
    assignments: tuple[str, ...],
    out: Path,
    device: str,
    gpu_memory: float | None,
    tensor_parallel: int,
    as_json: bool,
) -> None:
    """Check this machine with a short run; exit with 1 if a check fails."""
    from evaluator.engines.local.worker.host import LocalHost

    with closing(LocalHost(DeviceRequest(device, gpu_memory, tensor_parallel))) as host:
        from evaluator.api.doctor import examine
        from evaluator.contract.overrides import parse_overrides
        from evaluator.report.doctor import doctor_text

        report = examine(path, parse_overrides(assignments), out, host)
        if as_json:
            show_json(report)
        else:
            show(doctor_text(report))
        sys.exit(0 if report.ok else 1)
