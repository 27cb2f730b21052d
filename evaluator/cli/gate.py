"""`evaluator gate`."""

import sys
from pathlib import Path

import click

from evaluator.cli.shell import (
    PATH,
    check_outputs,
    json_option,
    markdown_option,
    out_option,
    show,
    show_json,
    write_page,
)


@click.command()
@click.argument("run")
@click.option("--baseline", required=True, metavar="RUN", help="The accepted run.")
@click.option(
    "--min-accuracy", type=click.FloatRange(0, 1), metavar="SHARE", help="Fail below it, such as 0.15."
)
@click.option(
    "--max-token-increase",
    type=click.FloatRange(0),
    metavar="SHARE",
    help="Fail past it; 0.1 is 10% more tokens.",
)
@click.option(
    "--max-slowdown",
    type=click.FloatRange(0),
    metavar="SHARE",
    help="Fail past it; 0.5 is 50% more time a token.",
)
@click.option("--junit", type=PATH, metavar="FILE", help="Also write the checks as JUnit XML.")
@markdown_option
@out_option
@json_option
def gate(
    run: str,
    baseline: str,
    junit: Path | None,
    markdown: bool,
    out: Path,
    as_json: bool,
    **limits: float | None,
) -> None:
    """Check a run against its baseline; exit with 1 on a regression."""
    from evaluator.analysis import gate as checks
    from evaluator.analysis.stored_run import StoredRun
    from evaluator.errors import InputError
    from evaluator.report.document import as_markdown, as_terminal
    from evaluator.report.gate import gate_blocks, junit_xml
    from evaluator.store.lookup import find_run

    check_outputs(as_json, markdown, junit, "--junit", (".xml",))
    # Last night's run must not stand in for one that did not finish.
    new, accepted = find_run(run, out, latest=True), find_run(baseline, out, allow_partial=True)
    if new.path.samefile(accepted.path) and baseline == new.read_record().contract:
        raise InputError(
            f"--baseline {baseline} is its newest run, the one being gated. Give the baseline's folder."
        )
    if new.read_record().run_id == accepted.read_record().run_id:
        click.echo("Warning: the run is its own baseline, so only the limits can fail.", err=True)
    result = checks.gate(StoredRun.open(new), StoredRun.open(accepted), checks.Limits(**limits))
    if junit is not None:
        write_page(junit, junit_xml(result))
    if as_json:
        show_json(result)
    else:
        show((as_markdown if markdown else as_terminal)(gate_blocks(result)))
    sys.exit(0 if result["passed"] else 1)
