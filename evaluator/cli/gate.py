"""`evaluator gate`."""

import sys
from pathlib import Path

import click

from evaluator.cli.completion import complete_run
from evaluator.cli.shell import (
    PATH,
    Command,
    json_option,
    markdown_option,
    out_option,
    require_one_form,
    show,
    show_json,
)
from evaluator.errors import InputError
from evaluator.util.files import require_writable, write_atomically


def limit_options(command: Command) -> Command:
    for flag, most, text in (
        ("--max-slowdown", None, "Fail past it; 0.5 is 50% more time a token."),
        ("--max-token-increase", None, "Fail past it; 0.1 is 10% more tokens."),
        ("--min-accuracy", 1, "Fail below it, such as 0.15."),
    ):
        click.option(flag, type=click.FloatRange(0, most), metavar="SHARE", help=text)(command)
    return command


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option(
    "--baseline", required=True, metavar="RUN", shell_complete=complete_run, help="The accepted run."
)
@limit_options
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
    from evaluator.analysis.comparing.gate import Limits
    from evaluator.api.reports import gate_run
    from evaluator.report.document import as_markdown, as_terminal
    from evaluator.report.gate import gate_blocks, junit_xml

    require_one_form(as_json, markdown)
    if junit is not None:
        if junit.is_dir() or (junit.exists() and junit.suffix.lower() != ".xml"):
            raise InputError(f"--junit {junit} exists, and is not a report. Give a name that ends in .xml.")
        require_writable(junit.parent)
    result = gate_run(run, baseline, out, Limits(**limits))
    if junit is not None:
        junit.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(junit, junit_xml(result))
    if as_json:
        show_json(result)
    else:
        show((as_markdown if markdown else as_terminal)(gate_blocks(result)))
    sys.exit(0 if result.passed else 1)
