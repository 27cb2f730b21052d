"""The commands that read runs."""

from pathlib import Path

import click

from evaluator.cli.completion import complete_run
from evaluator.cli.shell import (
    PATH,
    chart_option,
    full_option,
    json_option,
    keep_held_out_option,
    markdown_option,
    out_option,
    require_one_form,
    show,
    show_json,
    to_option,
)

_html_option = click.option("--html", type=PATH, metavar="FILE", help="Also write a page that opens offline.")


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--by", multiple=True, metavar="KEY", help="subject, level or both.")
@full_option
@_html_option
@chart_option
@markdown_option
@out_option
@json_option
def report(
    run: str,
    by: tuple[str, ...],
    full: bool,
    html: Path | None,
    chart: Path | None,
    markdown: bool,
    out: Path,
    as_json: bool,
) -> None:
    """Explain a run's score, whether it is finished or not."""
    from evaluator.analysis.report import build_report
    from evaluator.api.files import Files
    from evaluator.api.reports import open_run
    from evaluator.report.document import as_markdown, as_terminal
    from evaluator.report.run_blocks import report_blocks

    require_one_form(as_json, markdown)
    files = Files(html, chart)
    loaded = open_run(run, out)
    figures = build_report(loaded, by, full=full, brief=not (full or as_json or html))
    files.write_report(loaded, figures)
    if as_json:
        show_json(figures)
    else:
        show((as_markdown if markdown else as_terminal)(report_blocks(figures, full=full)))


@click.command()
@click.argument("baseline", shell_complete=complete_run)
@click.argument("runs", nargs=-1, metavar="RUN...", shell_complete=complete_run)
@click.option("--common", is_flag=True, help="Compare only the problems that both runs have.")
@click.option("--rescore", is_flag=True, help="Score every run under the baseline's rules, storing nothing.")
@click.option(
    "--detect",
    type=float,
    metavar="POINTS",
    help="Plan a larger test, to show this difference.  [default under --full and --json: 2]",
)
@click.option("--rows", "list_rows", is_flag=True, help="List the rescued and the regressed problems.")
@full_option
@_html_option
@chart_option
@markdown_option
@out_option
@json_option
def compare(
    baseline: str,
    runs: tuple[str, ...],
    common: bool,
    rescore: bool,
    detect: float | None,
    list_rows: bool,
    full: bool,
    html: Path | None,
    chart: Path | None,
    markdown: bool,
    out: Path,
    as_json: bool,
) -> None:
    """Say whether runs really differ from a baseline, and why. Runs joined by commas are a group of seeds."""
    from evaluator.analysis.comparing import comparison
    from evaluator.api.files import Files
    from evaluator.api.reports import open_pairs
    from evaluator.report.comparison_blocks import comparison_blocks
    from evaluator.report.document import as_markdown, as_terminal

    require_one_form(as_json, markdown)
    files = Files(html, chart)
    pairs = open_pairs([baseline, *runs], out, common=common, rescore=rescore)
    is_brief = not (full or as_json or html)
    result = comparison.compare(
        pairs, detect if is_brief or detect is not None else comparison.DETECT, brief=is_brief
    )
    files.write_comparison(pairs, result)
    if as_json:
        show_json(result)
    else:
        show(
            (as_markdown if markdown else as_terminal)(
                comparison_blocks(result, full=full, list_rows=list_rows, plans=detect is not None)
            )
        )


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...", shell_complete=complete_run)
@click.option(
    "--baseline", metavar="ROW", help="The row that the others are tested against.  [default: the first]"
)
@click.option("--common", is_flag=True, help="Count only the problems that all runs of a column have.")
@markdown_option
@click.option("--csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@click.option("--latex", is_flag=True, help="Print a LaTeX tabular.")
@_html_option
@chart_option
@out_option
@json_option
def table(
    runs: tuple[str, ...],
    baseline: str | None,
    common: bool,
    markdown: bool,
    csv: bool,
    latex: bool,
    html: Path | None,
    chart: Path | None,
    out: Path,
    as_json: bool,
) -> None:
    """Lay runs out with variants down and benchmarks across. A sweep's name stands for its runs."""
    from evaluator.analysis.comparing.steps import steps_in
    from evaluator.api.files import Files
    from evaluator.api.reports import open_table, table_text
    from evaluator.report.document import as_terminal
    from evaluator.report.series import step_block
    from evaluator.report.table import table_json, terminal_blocks

    if markdown + csv + latex + as_json > 1:
        raise click.UsageError("--markdown, --csv, --latex and --json all go to standard output. Give one.")
    files = Files(html, chart)
    result = open_table(runs, out, baseline, common=common)
    files.write_table(result)
    if as_json:
        show_json(table_json(result))
    elif csv or latex or markdown:
        show(table_text(result, latex=latex, csv=csv))
    else:
        steps = steps_in(result) if result.has_steps else None
        show(as_terminal([step_block(steps)] if steps else terminal_blocks(result)))


@click.command("show")
@click.argument("run", shell_complete=complete_run)
@click.argument("row_id")
@click.option("--thoughts", is_flag=True, help="Show each thought too, and not only the reply.")
@out_option
@json_option
def show_problem(run: str, row_id: str, thoughts: bool, out: Path, as_json: bool) -> None:
    """Show one problem of a run in full."""
    from evaluator.analysis.browsing import problem_calls
    from evaluator.api.reports import open_run
    from evaluator.report.browsing import problem_text

    loaded = open_run(run, out)
    calls = problem_calls(loaded, row_id)
    if as_json:
        show_json(calls)
    else:
        show(problem_text(calls, loaded, shows_thoughts=thoughts))


@click.command()
@click.option("--name", default="", metavar="TEXT", help="Only runs with this in their name.")
@click.option("--model", default="", metavar="TEXT", help="Only those with this in their model's id.")
@click.option(
    "--data", default="", metavar="TEXT", help="Only those with this in their benchmark, split or file."
)
@click.option(
    "--sort", type=click.Choice(["accuracy", "time", "name", "size"]), default="time", help="[default: time]"
)
@out_option
@json_option
def runs(name: str, model: str, data: str, sort: str, out: Path, as_json: bool) -> None:
    """List the runs in a results folder."""
    from evaluator.analysis.browsing import list_runs
    from evaluator.report.browsing import runs_text

    listed = list_runs(out, name, model, data, sort)
    if as_json:
        show_json(listed)
    else:
        show(runs_text(listed, out))


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--allow-noncompliant", is_flag=True, help="Take right outputs in any format.")
@keep_held_out_option
@to_option
@out_option
def export(run: str, allow_noncompliant: bool, keep_held_out: bool, target: Path | None, out: Path) -> None:
    """Write a run's right outputs, for fine-tuning."""
    from evaluator.api.exporting import export_outputs
    from evaluator.store.index import RunIndex

    export_outputs(
        RunIndex(out).find(run).folder,
        target,
        allow_noncompliant=allow_noncompliant,
        keep_held_out=keep_held_out,
    )
