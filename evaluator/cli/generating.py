"""The commands that load a model."""

import sys
from contextlib import closing
from pathlib import Path

import click

from evaluator.cli.process import generating_process
from evaluator.cli.shell import contract_option, json_option, out_option, set_option, show, show_json

_device_option = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N."
)
_gpu_memory_option = click.option(
    "--gpu-memory",
    type=float,
    metavar="SHARE",
    help="The share of the GPU to claim.  [default: what the contract needs]",
)


@click.command()
@contract_option
@set_option
@out_option
@_device_option
@_gpu_memory_option
@click.option("--fresh", is_flag=True, help="Start a new run even if an unfinished one could be resumed.")
@json_option
@generating_process()
def run(
    paths: tuple[Path, ...],
    assignments: tuple[str, ...],
    out: Path,
    device: str,
    gpu_memory: float | None,
    fresh: bool,
    as_json: bool,
) -> None:
    """Carry contracts out, and print their summaries."""
    from evaluator.analysis.summary import summarise_run
    from evaluator.contract.overrides import parse_overrides
    from evaluator.engines.hardware import DeviceRequest
    from evaluator.engines.host import EngineHost
    from evaluator.report.progress import TerminalProgress
    from evaluator.report.summary import summary_text
    from evaluator.runner.execute import RunOptions, execute

    options = RunOptions(parse_overrides(assignments), out, DeviceRequest(device, gpu_memory), fresh)
    summaries = {}
    with closing(EngineHost()) as host, closing(execute(paths, options, host, TerminalProgress())) as runs:
        for index, folder in runs:
            summaries[index] = summarise_run(folder)
            if not as_json:
                show(f"\n{summary_text(summaries[index])}\n")
    if as_json:
        show_json([summaries[index] for index in range(len(paths))] if len(paths) > 1 else summaries[0])


@click.command()
@click.argument("run")
@click.option("--batches", type=click.IntRange(min=1), metavar="N", help="Only the first N batches.")
@set_option
@out_option
@_device_option
@_gpu_memory_option
@json_option
@generating_process()
def replay(
    run: str,
    batches: int | None,
    assignments: tuple[str, ...],
    out: Path,
    device: str,
    gpu_memory: float | None,
    as_json: bool,
) -> None:
    """Generate a run again; exit with 1 if any output differs."""
    from evaluator.contract.overrides import parse_overrides
    from evaluator.engines.hardware import DeviceRequest
    from evaluator.engines.host import EngineHost
    from evaluator.report.progress import TerminalProgress
    from evaluator.report.replay import replay_text
    from evaluator.runner.replay import replay as replay_run
    from evaluator.store.lookup import find_run

    overrides, request = parse_overrides(assignments), DeviceRequest(device, gpu_memory)
    with closing(EngineHost()) as host:
        result = replay_run(find_run(run, out), overrides, batches, request, host, TerminalProgress())
    if as_json:
        show_json(result)
    else:
        show(replay_text(result))
    sys.exit(1 if result["differing"] else 0)
