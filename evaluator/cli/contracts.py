"""The commands that take or write contracts."""

from pathlib import Path
from typing import Any

import click

from evaluator.cli.hosting import device_options
from evaluator.cli.shell import PATH, contract_option, json_option, set_option, show, show_json
from evaluator.engines.local.hardware import DeviceRequest


@click.command()
@contract_option
@set_option
@device_options
@json_option
def check(paths: tuple[Path, ...], assignments: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Validate a contract, and show its hashes, prompt, cost and memory."""
    from evaluator.commands.check import check_contract
    from evaluator.contract.overrides import parse_overrides
    from evaluator.report.check import check_text

    checks = [check_contract(path, parse_overrides(assignments), DeviceRequest(**flags)) for path in paths]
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
