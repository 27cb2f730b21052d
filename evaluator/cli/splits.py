"""`evaluator splits`."""

from pathlib import Path

import click

from evaluator.cli.shell import PATH, json_option, show, show_json


@click.group()
def splits() -> None:
    """Work with the train, validation and test splits."""


@splits.command()
@click.option(
    "--out", type=PATH, default="splits", show_default=True, metavar="DIR", help="Where to write them."
)
@json_option
def build(out: Path, as_json: bool) -> None:
    """Make the MATH manifests from their sources."""
    from evaluator.data.recipe import MATH, build_splits

    counts = build_splits(MATH, out)
    if as_json:
        show_json(counts)
    else:
        show("\n".join(f"{count:>6,} rows in {out / name}.json" for name, count in counts.items()))
