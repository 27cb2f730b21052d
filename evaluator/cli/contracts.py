"""The commands that take or write contracts."""

from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

import click

from evaluator.cli.hosting import device_options
from evaluator.cli.shell import (
    OWN_PROCESS,
    PATH,
    contract_arguments,
    json_option,
    require_contracts,
    set_option,
    show,
    show_json,
)
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.util.imports import hidden


@click.command()
@contract_arguments
@set_option
@device_options
@json_option
def check(
    arguments: tuple[Path, ...],
    paths: tuple[Path, ...],
    assignments: tuple[str, ...],
    as_json: bool,
    device: str,
    gpu_memory: float | None,
    tensor_parallel: int,
) -> None:
    """Validate a contract, and show its hashes, prompt, cost and memory."""
    from evaluator.engines.local.worker.host import LocalHost

    paths = require_contracts(paths + arguments)
    # The worker imports torch to inspect the machine. transformers reads a config seconds sooner without it.
    with closing(LocalHost(DeviceRequest(device, gpu_memory, tensor_parallel), only_inspects=True)) as host:
        if click.get_current_context().obj == OWN_PROCESS:
            with hidden("torch"), suppress(ImportError):
                import_module("transformers.utils.generic")
        from evaluator.api.check import check_plans
        from evaluator.contract.overrides import parse_overrides
        from evaluator.report.check import check_text, sweep_text
        from evaluator.runner.plan import make_plans

        plans = [make_plans(path, parse_overrides(assignments)) for path in paths]
        checks = [check_plans(cells, host) for cells in plans]
    are_sweeps = [cells[0].place is not None for cells in plans]
    if as_json:
        in_order = [each for cells in checks for each in cells]
        show_json(in_order[0] if are_sweeps == [False] else in_order)
    else:
        texts = (
            sweep_text(cells) if is_sweep else check_text(cells[0])
            for cells, is_sweep in zip(checks, are_sweeps, strict=True)
        )
        show("\n\n".join(texts))


@click.command()
@json_option
def benchmarks(as_json: bool) -> None:
    """List the benchmarks that data.benchmark can name."""
    from evaluator.data.splits.benchmarks import describe_benchmarks
    from evaluator.report.splits import benchmarks_text

    if as_json:
        show_json(describe_benchmarks())
    else:
        show(benchmarks_text(describe_benchmarks()))


@click.command()
@click.argument("folder", type=PATH, default=".", metavar="[DIR]")
@click.option("--workflow", is_flag=True, help="Also write a GitHub workflow for the nightly job.")
def init(folder: Path, workflow: bool) -> None:
    """Write the shipped contracts and splits into a folder."""
    from evaluator.util.shipped import copy_shipped

    written = copy_shipped(folder, with_workflow=workflow)
    show("\n".join(f"wrote {path}" for path in written) or f"{folder} already has every shipped file.")
    if workflow:
        show("The workflow installs requirements.txt, so put evaluator with its vllm extra in that file.")
    show(f"Next: evaluator run {folder / 'contracts' / 'quickstart.toml'}")
