"""The commands that read runs."""

from pathlib import Path

import click

from evaluator.cli.shell import json_option, out_option, show, show_json


@click.command()
@click.argument("run")
@out_option
@json_option
def report(run: str, out: Path, as_json: bool) -> None:
    """Print the summary of a run, finished or not."""
    from evaluator.analysis.summary import summarise_run
    from evaluator.report.summary import summary_text
    from evaluator.store.lookup import find_run

    summary = summarise_run(find_run(run, out, allow_partial=True))
    if as_json:
        show_json(summary)
    else:
        show(summary_text(summary))
