"""The commands that need no model."""

import sys
from pathlib import Path

import click

from evaluator.cli.shell import (
    PATH,
    json_option,
    out_option,
    set_option,
    show,
    show_json,
    trust_scorer_option,
)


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
    from evaluator.scoring import references

    try:
        rule = tolerance if tolerance.isalpha() else float(tolerance)
        verdict = references.verify(reference, candidate, tolerance=rule, generous=generous)
    except ValueError as error:
        raise click.BadParameter(f"{error}.", param_hint="--tolerance") from error
    if as_json:
        show_json(vars(verdict))
    else:
        show(f"{verdict.status} ({verdict.method})" + (f": {verdict.detail}" if verdict.detail else ""))
    sys.exit(0 if verdict.status == "equivalent" else 1)


@click.command()
@click.argument("file", type=PATH)
@click.option("--name", help="The run's name.  [default: the file's]")
@click.option(
    "--reference-field", metavar="FIELD", help="The field with the expected answer; a.0.b for a nested one."
)
@click.option(
    "--output-field", metavar="FIELD", help="The field with the model's text, or with a list of samples."
)
@click.option(
    "--problems", type=PATH, metavar="FILE", help="The problems and answers, to join by id or by text."
)
@set_option
@out_option
@json_option
def score(
    file: Path,
    name: str | None,
    reference_field: str | None,
    output_field: str | None,
    problems: Path | None,
    assignments: tuple[str, ...],
    out: Path,
    as_json: bool,
) -> None:
    """Score outputs that were made elsewhere, as a new run."""
    from evaluator.analysis.stored_run import StoredRun
    from evaluator.analysis.summary import summarise
    from evaluator.contract.overrides import parse_overrides
    from evaluator.importers.importing import import_outputs
    from evaluator.report.summary import summary_text

    overrides = parse_overrides(assignments) | ({} if name is None else {"name": name})
    named = {
        part: field for part, field in (("reference", reference_field), ("output", output_field)) if field
    }
    if problems and reference_field:
        raise click.UsageError(
            "--problems has the references. Name their field with --set data.answer_field=FIELD."
        )
    summaries = [
        summarise(StoredRun.open(run)) for run in import_outputs(file, named, problems, overrides, out)
    ]
    if as_json:
        show_json(summaries if len(summaries) > 1 else summaries[0])
    else:
        show("\n\n".join(map(summary_text, summaries)))


@click.command()
@click.argument("run")
@set_option
@out_option
@trust_scorer_option
@json_option
def rescore(run: str, assignments: tuple[str, ...], out: Path, trust_scorer: bool, as_json: bool) -> None:
    """Score a run's stored outputs again, or select among them anew, as a new run."""
    from evaluator.api import rescoring
    from evaluator.contract.overrides import parse_overrides
    from evaluator.report.changes import changes_text
    from evaluator.report.summary import summary_text
    from evaluator.store.index import RunIndex

    source = RunIndex(out).find(run).folder
    rescored = rescoring.rescore(source, parse_overrides(assignments), out, trust_scorer=trust_scorer)
    if as_json:
        show_json(rescored)
    else:
        show(f"{summary_text(rescored.summary)}\n\n{changes_text(rescored.changed, source.path.name)}")
