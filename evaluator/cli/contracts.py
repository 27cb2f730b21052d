"""The commands that take or write contracts."""

from pathlib import Path

import click

from evaluator.cli.shell import PATH, json_option, out_option, set_option, show, show_json

_contract_option = click.option(
    "--contract",
    "paths",
    type=PATH,
    multiple=True,
    required=True,
    metavar="FILE",
    help="A contract; may be repeated.",
)


@click.command()
@_contract_option
@set_option
@out_option
@click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
@click.option(
    "--gpu-memory",
    type=float,
    metavar="SHARE",
    help="The share of the GPU to claim.  [default: what the contract needs]",
)
@json_option
def run(
    paths: tuple[Path, ...],
    assignments: tuple[str, ...],
    out: Path,
    device: str,
    gpu_memory: float | None,
    as_json: bool,
) -> None:
    """Carry contracts out, and print their summaries."""
    from evaluator.analysis.summary import summarise_run
    from evaluator.contract.overrides import parse_overrides
    from evaluator.engines.hardware import DeviceRequest
    from evaluator.report.progress import TerminalProgress
    from evaluator.report.summary import summary_text
    from evaluator.runner.execute import execute
    from evaluator.runner.job import prepare_jobs

    jobs = prepare_jobs(paths, parse_overrides(assignments), out, DeviceRequest(device, gpu_memory))
    summaries = []
    for folder in execute(jobs, out, TerminalProgress()):
        summaries.append(summarise_run(folder))
        if not as_json:
            show(f"\n{summary_text(summaries[-1])}\n")
    if as_json:
        show_json(summaries if len(paths) > 1 else summaries[0])


@click.command()
@_contract_option
@set_option
@json_option
def check(paths: tuple[Path, ...], assignments: tuple[str, ...], as_json: bool) -> None:
    """Validate a contract, and show its hashes, prompt and cost."""
    from evaluator.contract.overrides import parse_overrides
    from evaluator.report.check import check_text
    from evaluator.runner.check import check_contract

    checks = [check_contract(path, parse_overrides(assignments)) for path in paths]
    if as_json:
        show_json(checks if len(paths) > 1 else checks[0])
    else:
        show("\n\n".join(map(check_text, checks)))


@click.command()
@click.argument("folder", type=PATH, default=".", metavar="[DIR]")
def init(folder: Path) -> None:
    """Write the shipped contracts and splits into a folder."""
    from evaluator.shipped import copy_shipped

    written = copy_shipped(folder)
    show("\n".join(f"wrote {path}" for path in written) or f"{folder} already has every shipped file.")
    show(f"Next: evaluator run --contract {folder / 'contracts' / 'quickstart.toml'}")
