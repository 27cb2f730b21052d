"""`evaluator splits`."""

import sys
from pathlib import Path

import click

from evaluator.cli.completion import complete_run
from evaluator.cli.shell import (
    CONTRACT,
    PATH,
    json_option,
    keep_held_out_option,
    out_option,
    set_option,
    show,
    show_json,
    to_option,
)
from evaluator.errors import InputError
from evaluator.util.shipped import SHIPPED_SPLITS


@click.group()
def splits() -> None:
    """Work with the train, validation and test splits."""


@splits.command()
@click.option("--recipe", type=PATH, metavar="FILE", help="How to make them.  [default: MATH's recipe]")
@click.option(
    "--out", type=PATH, metavar="DIR", help="Where to write them.  [default: beside --recipe, or splits]"
)
@click.option("--replace", is_flag=True, help="Overwrite manifests that another recipe made.")
@json_option
def build(recipe: Path | None, out: Path | None, replace: bool, as_json: bool) -> None:
    """Make split manifests from a recipe."""
    from evaluator.data.splits.building import build_splits

    out = out or (recipe.parent if recipe else Path("splits"))
    counts = build_splits(recipe or SHIPPED_SPLITS / "recipe.toml", out, replace=replace)
    if as_json:
        show_json(counts)
    else:
        show("\n".join(f"{count:>7,} rows in {out / name}.json" for name, count in counts.items()))


@splits.command()
@click.argument("file", type=PATH, required=False)
@click.option(
    "--splits", "folder", type=PATH, metavar="DIR", help="The manifests.  [default: splits, or MATH's]"
)
@click.option("--clean", type=PATH, metavar="FILE", help="Write a copy of FILE without the rows that match.")
@click.option(
    "--benchmark", "benchmarks", multiple=True, metavar="NAME", help="Find near copies of this one too."
)
@json_option
def check(
    file: Path | None, folder: Path | None, clean: Path | None, benchmarks: tuple[str, ...], as_json: bool
) -> None:
    """Verify the manifests, or look for held-out problems in a training FILE; exit with 1 on a fault."""
    from evaluator.data.formats.copying import copy_without, require_copy_target
    from evaluator.data.leakage.audit import TRAINING_COLUMNS, audit_file, default_splits
    from evaluator.data.splits.checks import check_manifests
    from evaluator.report.splits import audit_text, manifests_text

    folder = folder or default_splits()
    if file is None:
        if clean is not None:
            raise InputError("--clean writes a copy of a training file. Give that file too.")
        if benchmarks:
            raise InputError("--benchmark is for the audit of a training file. Give that file too.")
        result = check_manifests(folder)
    else:
        if clean is not None:
            require_copy_target(file, clean)
        result = audit_file(file, folder, benchmarks) | {"cleaned": clean and str(clean)}
        if clean is not None:
            copy_without(file, clean, {match["index"] for match in result["matches"]}, TRAINING_COLUMNS)
    if as_json:
        show_json(result)
    else:
        show(audit_text(result) if file else manifests_text(result))
    sys.exit(0 if result["passed"] else 1)


@splits.command()
@click.option("--contract", "path", type=CONTRACT, metavar="FILE", help="Whose problems and prompt.")
@click.option(
    "--from",
    "run",
    metavar="RUN",
    shell_complete=complete_run,
    help="Take the problems of this run, and without --contract its prompt.",
)
@click.option(
    "--pass-rate", metavar="LOW:HIGH", help="Only those that the run got right so often, as in 0.2:0.8."
)
@keep_held_out_option
@set_option
@to_option
@out_option
def export(
    path: Path | None,
    run: str | None,
    pass_rate: str | None,
    keep_held_out: bool,
    assignments: tuple[str, ...],
    target: Path | None,
    out: Path,
) -> None:
    """Write problems, answers and prompts, for training."""
    from evaluator.api.exporting import export_problems
    from evaluator.contract.overrides import parse_overrides
    from evaluator.store.index import RunIndex

    if pass_rate and not run:
        raise click.UsageError("--pass-rate needs a sampled run. Give it with --from RUN.")
    if not path and (assignments or not run):
        raise click.UsageError("Give --contract FILE, which --set changes, or only --from RUN.")
    folder = RunIndex(out).find(run).folder if run else None
    export_problems(
        path,
        parse_overrides(assignments),
        target,
        keep_held_out=keep_held_out,
        run=folder,
        pass_rate=pass_rate,
    )
