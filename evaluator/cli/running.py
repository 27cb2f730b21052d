"""The commands that generate runs: `run`, `extend` and `race`."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evaluator.cli.completion import complete_contract, complete_run
from evaluator.cli.hosting import device_options, open_engines, ray_options, server_options
from evaluator.cli.shell import (
    CONTRACT,
    PATH,
    chart_option,
    contract_arguments,
    fresh_option,
    full_option,
    json_option,
    out_option,
    require_contracts,
    set_option,
    show,
    show_error,
    show_json,
    trust_scorer_option,
    unseal_option,
)
from evaluator.engines.endpoint.client import ServerRequest
from evaluator.engines.local.sizing.hardware import DeviceRequest

if TYPE_CHECKING:
    from evaluator.api.running import CommandRuns
    from evaluator.engines.engines import Engines
    from evaluator.runner.advance import Done
    from evaluator.runner.options import RunOptions


@click.command()
@contract_arguments
@set_option
@out_option
@device_options
@ray_options
@server_options
@fresh_option
@click.option("--reuse", is_flag=True, help="Take a complete run with the same name, hashes and environment.")
@click.option("--watch", is_flag=True, help="Keep the engine; run again on each save or new checkpoint.")
@unseal_option
@trust_scorer_option
@click.option(
    "--checkpoints",
    type=PATH,
    metavar="DIR",
    help="Evaluate each checkpoint in this folder. In a sweep, it takes {AXIS}.",
)
@chart_option
@json_option
def run(
    arguments: tuple[Path, ...],
    paths: tuple[Path, ...],
    assignments: tuple[str, ...],
    out: Path,
    device: str,
    gpu_memory: float | None,
    tensor_parallel: int,
    replicas: int | None,
    ray_address: str | None,
    base_url: str | None,
    concurrency: int,
    fresh: bool,
    reuse: bool,
    unseal: str | None,
    trust_scorer: bool,
    watch: bool,
    checkpoints: Path | None,
    chart: Path | None,
    as_json: bool,
) -> None:
    """Carry contracts out, and print their summaries."""
    devices = DeviceRequest(device, gpu_memory, tensor_parallel, replicas, ray_address)
    with open_engines(devices, ServerRequest(base_url, concurrency)) as engine:
        from evaluator.contract.overrides import parse_overrides
        from evaluator.runner.options import RunOptions

        paths = require_contracts(paths + arguments)
        options = RunOptions(
            overrides=parse_overrides(assignments),
            out=out,
            fresh=fresh,
            reuse=reuse,
            watch=watch,
            unseal=unseal,
            trust_scorer=trust_scorer,
            checkpoints=checkpoints,
        )
        _require_steps_for(chart, options)
        if watch:
            _run_and_watch(paths, options, engine, chart, as_json)
        else:
            _run_once(paths, options, engine, chart, as_json)


def _require_steps_for(chart: Path | None, options: "RunOptions") -> None:
    from evaluator.api.files import Files

    if Files(chart=chart).chart and not options.checkpoints:
        raise click.UsageError(
            "--chart draws the steps of --checkpoints. For other runs, use `table --chart`."
        )


def _run_once(
    paths: Sequence[Path], options: "RunOptions", engine: "Engines", chart: Path | None, as_json: bool
) -> None:
    from evaluator.api.running import carry_out

    outcome = carry_out(paths, options, engine, _summary_printer(options, as_json))
    engine.close()
    summaries = _show_tables(outcome, options, chart, as_json)
    if as_json:
        show_json(summaries if len(paths) > 1 or options.checkpoints or outcome.sweeps else summaries[0])
    if outcome.failure:
        raise outcome.failure


def _run_and_watch(
    paths: Sequence[Path], options: "RunOptions", engine: "Engines", chart: Path | None, as_json: bool
) -> None:
    from evaluator.analysis.json_form import as_json as to_json
    from evaluator.api.watching import watch
    from evaluator.report.comparison_blocks import comparison_blocks
    from evaluator.report.document import as_terminal

    for event in watch(paths, options, engine, _summary_printer(options, as_json)):
        if isinstance(event, Exception):
            show_error(event)
            continue
        outcome, difference = event
        summaries = to_json(_show_tables(outcome, options, chart, as_json))
        if as_json:
            comparison = {"comparison": to_json(difference and difference.comparisons[0])}
            click.echo(json.dumps(summaries if outcome.sweeps else summaries[-1] | comparison))
        elif difference:
            show(f"{as_terminal(comparison_blocks(difference))}\n")
        if outcome.failure:
            show_error(outcome.failure)


def _summary_printer(options: "RunOptions", as_json: bool) -> Callable[["Done"], None]:
    """Returns a function that prints a finished run's summary, unless a table or JSON will follow."""
    from evaluator.analysis.summary import summarise
    from evaluator.api.running import opened
    from evaluator.report.summary import summary_text

    stdout = sys.stdout

    def print_summary(done: "Done") -> None:
        if not (as_json or options.checkpoints or done.plan.place):
            show(f"\n{summary_text(summarise(opened(done)))}\n", stdout)

    return print_summary


def _show_tables(
    outcome: "CommandRuns", options: "RunOptions", chart: Path | None, as_json: bool
) -> Sequence[object]:
    """Prints the table of the steps or of the sweeps, and returns the summaries that --json prints."""
    from evaluator.report.document import as_terminal
    from evaluator.report.table import terminal_blocks

    if options.checkpoints:
        shown = outcome.show_steps(chart)
        if not as_json:
            show(f"\n{as_terminal(shown.blocks)}\n")
        return shown.steps
    if outcome.sweeps and not as_json:
        show(f"\n{as_terminal(terminal_blocks(outcome.table()))}\n")
    return outcome.summaries() if as_json else []


@click.command()
@click.argument("run", shell_complete=complete_run)
@set_option
@out_option
@device_options
@ray_options
@server_options
@fresh_option
@click.option("--reuse", is_flag=True, help="Keep a served model's outputs: its weights are the same.")
@unseal_option
@trust_scorer_option
@json_option
def extend(
    run: str,
    assignments: tuple[str, ...],
    out: Path,
    device: str,
    gpu_memory: float | None,
    tensor_parallel: int,
    replicas: int | None,
    ray_address: str | None,
    base_url: str | None,
    concurrency: int,
    fresh: bool,
    reuse: bool,
    unseal: str | None,
    trust_scorer: bool,
    as_json: bool,
) -> None:
    """Grow a run to more problems, samples or tokens, or finish one that a race stopped."""
    devices = DeviceRequest(device, gpu_memory, tensor_parallel, replicas, ray_address)
    with open_engines(devices, ServerRequest(base_url, concurrency)) as engine:
        from evaluator.analysis.summary import summarise
        from evaluator.api import extending
        from evaluator.api.running import opened
        from evaluator.contract.overrides import parse_overrides
        from evaluator.report.summary import summary_text
        from evaluator.runner.options import RunOptions

        options = RunOptions(
            overrides=parse_overrides(assignments),
            out=out,
            fresh=fresh,
            reuse=reuse,
            unseal=unseal,
            trust_scorer=trust_scorer,
        )
        done = extending.extend(run, options, engine)
        engine.close()
        summary = summarise(opened(done))
        if as_json:
            show_json(summary)
        else:
            show(f"\n{summary_text(summary)}\n")


@click.command()
@click.argument(
    "paths",
    type=CONTRACT,
    nargs=-1,
    required=True,
    metavar="BASELINE [CONTRACT]...",
    shell_complete=complete_contract,
)
@set_option
@out_option
@device_options
@ray_options
@server_options
@click.option("--fresh", is_flag=True, help="Generate everything anew, whatever is stored.")
@click.option("--reuse", is_flag=True, help="Take a served model's stored outputs too.")
@unseal_option
@trust_scorer_option
@click.option(
    "--checkpoints", type=PATH, metavar="DIR", help="Race this folder's checkpoints against the first."
)
@full_option
@chart_option
@json_option
def race(
    paths: tuple[Path, ...],
    assignments: tuple[str, ...],
    out: Path,
    device: str,
    gpu_memory: float | None,
    tensor_parallel: int,
    replicas: int | None,
    ray_address: str | None,
    base_url: str | None,
    concurrency: int,
    fresh: bool,
    reuse: bool,
    unseal: str | None,
    trust_scorer: bool,
    checkpoints: Path | None,
    full: bool,
    chart: Path | None,
    as_json: bool,
) -> None:
    """Run contracts against the first, and stop each once its verdict is known."""
    devices = DeviceRequest(device, gpu_memory, tensor_parallel, replicas, ray_address)
    with open_engines(devices, ServerRequest(base_url, concurrency)) as engine:
        from evaluator.api import racing
        from evaluator.api.files import Files
        from evaluator.contract.overrides import parse_overrides
        from evaluator.report.comparison_blocks import comparison_blocks
        from evaluator.report.document import as_terminal
        from evaluator.runner.options import RunOptions

        files = Files(chart=chart)
        options = RunOptions(
            overrides=parse_overrides(assignments),
            out=out,
            fresh=fresh,
            reuse=reuse,
            unseal=unseal,
            trust_scorer=trust_scorer,
            checkpoints=checkpoints,
        )
        result = racing.race(paths, options, engine, brief=not (full or as_json))
        engine.close()
        files.write_comparison((), result)
        if as_json:
            show_json(result)
        else:
            show(f"\n{as_terminal(comparison_blocks(result, full=full))}")
