"""The commands that judge outputs which exist already."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from evaluator.cli.completion import complete_run
from evaluator.cli.hosting import device_options, open_engines, server_options
from evaluator.cli.shell import (
    CONTRACT,
    PATH,
    chart_option,
    json_option,
    out_option,
    set_option,
    show,
    show_json,
    trust_scorer_option,
)
from evaluator.engines.endpoint.client import ServerRequest
from evaluator.engines.local.sizing.hardware import DeviceRequest


# An answer such as -5 or -\frac{h}{2} must not be read as an option.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("reference")
@click.argument("candidate")
@click.option(
    "--tolerance", default="none", metavar="RULE", help="rounded, or a relative tolerance such as 1e-4."
)
@click.option("--generous", is_flag=True, help="Accept what a grader who had read the problem usually would.")
@json_option
def verify(reference: str, candidate: str, tolerance: str, generous: bool, as_json: bool) -> None:
    """Say whether two answers are the same; exit with 1 if not."""
    from evaluator.scoring.judging import judge

    try:
        rule = tolerance if tolerance.isalpha() else float(tolerance)
        verdict = judge.verify(reference, candidate, tolerance=rule, generous=generous)
    except ValueError as error:
        raise click.BadParameter(f"{error}.", param_hint="--tolerance") from error
    if as_json:
        show_json(vars(verdict))
    else:
        show(f"{verdict.status} ({verdict.method})" + (f": {verdict.detail}" if verdict.detail else ""))
    sys.exit(0 if verdict.status == "equivalent" else 1)


@click.command()
@click.argument("file", type=PATH, nargs=-1, required=True)
@click.option("--name", help="The run's name.  [default: the file's]")
@click.option(
    "--reference-field", metavar="FIELD", help="The field with the expected answer; a.0.b for a nested one."
)
@click.option(
    "--output-field", metavar="FIELD", help="The field with the model's text, or with a list of samples."
)
@click.option(
    "--score-field", metavar="FIELD", help="The field with a number for each output, such as a reward."
)
@click.option(
    "--problems", type=PATH, metavar="FILE", help="The problems and answers, to join by id or by text."
)
@set_option
@chart_option
@out_option
@json_option
def score(
    file: tuple[Path, ...],
    name: str | None,
    reference_field: str | None,
    output_field: str | None,
    score_field: str | None,
    problems: Path | None,
    assignments: tuple[str, ...],
    chart: Path | None,
    out: Path,
    as_json: bool,
) -> None:
    """Score outputs that were made elsewhere, as a run for each file. A step in a file's name is its run's."""
    from evaluator.analysis.stored_run import StoredRun
    from evaluator.analysis.summary import summarise
    from evaluator.api.files import Files
    from evaluator.api.steps import are_steps, show_jobs
    from evaluator.contract.overrides import parse_overrides
    from evaluator.data.formats.reading import RowFile
    from evaluator.importers.importing import import_outputs
    from evaluator.report.document import as_terminal
    from evaluator.report.summary import summary_text

    Files(chart=chart)
    overrides = parse_overrides(assignments) | ({} if name is None else {"name": name})
    flags = {"reference": reference_field, "output": output_field, "score": score_field}
    runs = list(
        map(StoredRun.open, import_outputs(list(map(RowFile, file)), flags, problems, overrides, out))
    )
    results: Sequence[object]
    if are_steps(runs):
        results, blocks = show_jobs(runs, out, chart)
        text = as_terminal(blocks)
    else:
        results = summaries = list(map(summarise, runs))
        text = "\n\n".join(map(summary_text, summaries))
    if as_json:
        show_json(results if len(results) > 1 else results[0])
    else:
        show(text)
    if chart and not are_steps(runs):
        raise click.UsageError(
            "the runs are stored, but --chart draws only steps. For these, use `table --chart`."
        )


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option(
    "--verdicts", type=PATH, metavar="FILE", help="Apply a file that `review` wrote, once it is filled in."
)
@set_option
@out_option
@device_options
@trust_scorer_option
@json_option
def rescore(
    run: str,
    verdicts: Path | None,
    assignments: tuple[str, ...],
    out: Path,
    device: str,
    gpu_memory: float | None,
    tensor_parallel: int,
    trust_scorer: bool,
    as_json: bool,
) -> None:
    """Score a run's stored outputs again, or select among them anew, as a new run."""
    from evaluator.api import rescoring
    from evaluator.contract.overrides import parse_overrides
    from evaluator.report.changes import changes_text
    from evaluator.report.summary import summary_text
    from evaluator.store.index import RunIndex

    rescored = rescoring.rescore(
        RunIndex(out).find(run),
        parse_overrides(assignments),
        out,
        partial(open_engines, DeviceRequest(device, gpu_memory, tensor_parallel), ServerRequest()),
        verdicts_file=verdicts,
        trust_scorer=trust_scorer,
    )
    if as_json:
        show_json(rescored)
    else:
        show(
            f"{changes_text(rescored.changed, rescored.source_run.name)}\n\n{summary_text(rescored.summary)}"
        )


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...", shell_complete=complete_run)
@click.option("--to", "target", type=PATH, required=True, metavar="FILE", help="A new .csv file.")
@click.option(
    "--judge", type=CONTRACT, metavar="CONTRACT", help="Have this contract's model fill the file in."
)
@out_option
@device_options
@server_options
@json_option
def review(
    runs: tuple[str, ...],
    target: Path,
    judge: Path | None,
    out: Path,
    device: str,
    gpu_memory: float | None,
    tensor_parallel: int,
    base_url: str | None,
    concurrency: int,
    as_json: bool,
) -> None:
    """List the verdicts that deserve a second look, in a file to fill in."""
    from evaluator.api import reviewing
    from evaluator.report.changes import review_text

    devices = DeviceRequest(device, gpu_memory, tensor_parallel)
    server = ServerRequest(base_url, concurrency)
    result = reviewing.review(runs, target, judge, out, partial(open_engines, devices, server))
    if as_json:
        show_json(result)
    else:
        show(review_text(result))
