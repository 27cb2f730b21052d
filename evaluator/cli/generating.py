"""The commands that load a model."""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from evaluator.cli.shell import (
    PATH,
    contract_option,
    json_option,
    out_option,
    set_option,
    show,
    show_json,
    write_page,
)
from evaluator.engines.local.hardware import DeviceRequest

if TYPE_CHECKING:
    from evaluator.engines.local.host import Host, LocalHost

Command = TypeVar("Command", bound=Callable[..., None])


def _device_options(command: Command) -> Command:
    share = "The largest share of the GPU to claim.  [default: what the contract needs]"
    click.option("--tensor-parallel", default=1, metavar="N", help="Spread the model over N cards.")(command)
    click.option("--gpu-memory", type=float, metavar="SHARE", help=share)(command)
    return click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")(
        command
    )


def _ray_options(command: Command) -> Command:
    click.option("--ray-address", metavar="HOST:PORT", help="Use this Ray cluster, and start none.")(command)
    return click.option(
        "--replicas", type=int, metavar="N", help="Share the batches among N engines, on Ray."
    )(command)


def _with_host(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command a host in place of the device flags, before the command imports anything."""

    @wraps(command)
    def hosted(**flags: Any) -> None:
        from evaluator.engines.local.host import open_host

        request = DeviceRequest(
            **{field.name: flags.pop(field.name, None) for field in fields(DeviceRequest)}
        )
        with ExitStack() as stack:
            # A scheduler's SIGTERM stops a run as cleanly as Ctrl-C does.
            if threading.current_thread() is threading.main_thread():
                previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
                stack.callback(signal.signal, signal.SIGTERM, previous)
            command(host=stack.enter_context(closing(open_host(request))), **flags)

    return hosted


@click.command()
@contract_option
@set_option
@out_option
@_device_options
@_ray_options
@click.option("--fresh", is_flag=True, help="Start a new run even if an unfinished one could be resumed.")
@click.option("--reuse", is_flag=True, help="Take a complete run with the same name, hashes and environment.")
@click.option("--unseal", metavar="REASON", help="Run sealed problems, and enter that in the ledger.")
@click.option("--trust-scorer", is_flag=True, help="Run the Python file that strategy.scorer names.")
@click.option("--checkpoints", type=PATH, metavar="DIR", help="Evaluate each checkpoint in this folder.")
@json_option
@_with_host
def run(
    host: "Host", paths: tuple[Path, ...], assignments: tuple[str, ...], as_json: bool, **flags: Any
) -> None:
    """Carry contracts out, and print their summaries."""
    from evaluator.analysis.summary import summarise_run
    from evaluator.contract.overrides import parse_overrides
    from evaluator.engines.local.engine import LocalEngine
    from evaluator.report.progress import TerminalProgress
    from evaluator.report.summary import summary_text
    from evaluator.runner.execute import RunOptions, execute

    options = RunOptions(parse_overrides(assignments), **flags)
    found, stdout = {}, sys.stdout  # While Ray is connected, sys.stdout is standard error.
    with closing(execute(paths, options, LocalEngine(host), TerminalProgress())) as runs:
        for place, step, folder in runs:
            found[place] = step, folder
            if not as_json and not options.checkpoints:
                show(f"\n{summary_text(summarise_run(folder))}\n", stdout)
    host.close()
    if as_json or options.checkpoints:
        summaries = [
            summarise_run(folder) | {"checkpoint_step": step} for _, (step, folder) in sorted(found.items())
        ]
        if options.checkpoints:
            _show_steps(summaries, options.out, as_json)
        if as_json:
            show_json(summaries if len(paths) > 1 or options.checkpoints else summaries[0])


def _show_steps(summaries: list[dict[str, Any]], out: Path, as_json: bool) -> None:
    from evaluator.report.document import as_terminal
    from evaluator.report.series import step_blocks
    from evaluator.report.web.page import steps_page

    if not as_json:
        show(f"\n{as_terminal(step_blocks(summaries))}\n")
    write_page(out / f"{summaries[0]['contract']}-checkpoints.html", steps_page(summaries))


@click.command()
@click.argument("run")
@click.option("--batches", type=click.IntRange(min=1), metavar="N", help="Only the first N batches.")
@set_option
@out_option
@_device_options
@_ray_options
@json_option
@_with_host
def replay(
    host: "Host", run: str, batches: int | None, assignments: tuple[str, ...], out: Path, as_json: bool
) -> None:
    """Generate a run again; exit with 1 if any output differs."""
    from evaluator.commands.replay import replay as replay_run
    from evaluator.contract.overrides import parse_overrides
    from evaluator.engines.local.engine import LocalEngine
    from evaluator.report.progress import TerminalProgress
    from evaluator.report.replay import replay_text
    from evaluator.store.lookup import find_run

    result = replay_run(
        find_run(run, out), parse_overrides(assignments), batches, LocalEngine(host), TerminalProgress()
    )
    host.close()
    if as_json:
        show_json(result)
    else:
        show(replay_text(result))
    sys.exit(1 if result["differing"] else 0)


@click.command()
@click.option(
    "--contract", "path", type=PATH, metavar="FILE", help="The contract to try.  [default: the quickstart]"
)
@set_option
@out_option
@_device_options
@json_option
@_with_host
def doctor(
    host: "LocalHost", path: Path | None, assignments: tuple[str, ...], out: Path, as_json: bool
) -> None:
    """Check this machine with a short run; exit with 1 if a check fails."""
    from evaluator.commands.doctor import examine
    from evaluator.contract.overrides import parse_overrides
    from evaluator.report.doctor import doctor_text

    report = examine(path, parse_overrides(assignments), out, host)
    if as_json:
        show_json(report)
    else:
        show(doctor_text(report))
    sys.exit(0 if report["ok"] else 1)
