"""`evaluator run`."""

import json
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from evaluator.cli.hosting import device_options, ray_options, server_options, with_engines
from evaluator.cli.shell import (
    PATH,
    contract_arguments,
    json_option,
    out_option,
    require_contracts,
    set_option,
    show,
    show_error,
    show_json,
    write_page,
)
from evaluator.errors import EvaluatorError

if TYPE_CHECKING:
    from evaluator.engines.choice import Engines
    from evaluator.runner.execute import Done, RunOptions

Summary = dict[str, Any]


@click.command()
@contract_arguments
@set_option
@out_option
@device_options
@ray_options
@server_options
@click.option("--fresh", is_flag=True, help="Start a new run even if an unfinished one could be resumed.")
@click.option("--reuse", is_flag=True, help="Take a complete run with the same name, hashes and environment.")
@click.option("--watch", is_flag=True, help="Keep the engine; run again on each save or new checkpoint.")
@click.option("--unseal", metavar="REASON", help="Run sealed problems, and enter that in the ledger.")
@click.option("--trust-scorer", is_flag=True, help="Run the Python file that strategy.scorer names.")
@click.option("--checkpoints", type=PATH, metavar="DIR", help="Evaluate each checkpoint in this folder.")
@json_option
@with_engines
def run(
    engine: "Engines",
    arguments: tuple[Path, ...],
    paths: tuple[Path, ...],
    assignments: tuple[str, ...],
    as_json: bool,
    **flags: Any,
) -> None:
    """Carry contracts out, and print their summaries."""
    from evaluator.contract.overrides import parse_overrides
    from evaluator.runner.execute import RunOptions

    paths = require_contracts(paths + arguments)
    options = RunOptions(parse_overrides(assignments), **flags)
    if options.watch:
        _watch(paths, options, engine, as_json)
        return
    summaries, is_sweep, failure = _carry_out(paths, options, engine, as_json)
    engine.host.close()
    if as_json:
        show_json(summaries if len(paths) > 1 or options.checkpoints or is_sweep else summaries[0])
    if failure:
        raise failure


class _Outcome(NamedTuple):
    summaries: list[Summary]  # in the order that was asked for
    is_sweep: bool
    failure: EvaluatorError | None


def _carry_out(paths: Sequence[Path], options: "RunOptions", engine: "Engines", as_json: bool) -> _Outcome:
    """Prints what a reader wants as it comes."""
    from evaluator.analysis.summary import summarise_run
    from evaluator.report.progress import TerminalProgress
    from evaluator.report.summary import summary_text
    from evaluator.runner.execute import FailedCells, execute

    def summary_of(done: "Done") -> Summary:
        step = {"checkpoint_step": done.checkpoint_step} if options.checkpoints else {}
        return summarise_run(done.folder) | step

    finished, failure, stdout = [], None, sys.stdout
    with engine.in_use(), closing(execute(paths, options, engine, TerminalProgress())) as runs:
        try:
            for done in runs:
                finished.append(done)
                if not (as_json or options.checkpoints or done.cell):
                    show(f"\n{summary_text(summary_of(done))}\n", stdout)
        except FailedCells as error:
            failure = error
    finished.sort(key=lambda done: done.place)
    summaries = list(map(summary_of, finished))  # Only now are all openings of a seal in the ledger.
    if options.checkpoints:
        _show_steps(summaries, options.out, as_json)
    if (cells := {done.place: done.folder for done in finished if done.cell}) and not as_json:
        from evaluator.analysis.table import build_table
        from evaluator.report.document import as_terminal
        from evaluator.report.table import terminal_blocks
        from evaluator.store.lookup import unfinished_run

        for place, name in failure.names.items() if failure else ():  # They show as partial.
            if folder := unfinished_run(name, options.out):
                cells[place] = folder
        table = build_table([cells[place] for place in sorted(cells)])
        show(f"\n{as_terminal(terminal_blocks(table))}\n")
    return _Outcome(summaries, bool(cells or failure), failure)


def _show_steps(summaries: list[Summary], out: Path, as_json: bool) -> None:
    from evaluator.analysis.table import against_first
    from evaluator.report.document import as_terminal
    from evaluator.report.series import by_contract, step_blocks
    from evaluator.report.web.page import steps_page
    from evaluator.store.folder import RunFolder

    for steps in by_contract(summaries).values():
        if steps[0]["checkpoint_step"] == 0:
            tests = against_first([RunFolder(Path(step["run"])) for step in steps])
            for step, test in zip(steps[1:], tests, strict=True):
                step["against_step_0"] = test
    if not as_json:
        show(f"\n{as_terminal(step_blocks(summaries))}\n")
    write_page(out / f"{summaries[0]['contract']}-checkpoints.html", steps_page(summaries))


def _watch(paths: Sequence[Path], options: "RunOptions", engine: "Engines", as_json: bool) -> None:
    from evaluator.commands.watching import saved_contracts
    from evaluator.report.comparison_blocks import brief_blocks
    from evaluator.report.document import as_terminal

    last: dict[Path, Summary] = {}
    for path in saved_contracts(paths, options.checkpoints):
        # --fresh would make every checkpoint again whenever one appears.
        now = replace(options, fresh=False) if options.checkpoints and path in last else options
        try:
            summaries, is_sweep, failure = _carry_out([path], now, engine, as_json)
            if is_sweep:  # Its table has said how the cells differ.
                if as_json:
                    click.echo(json.dumps(summaries))
                if failure:
                    raise failure
                continue
            *earlier, latest = summaries
            before, last[path] = earlier[-1] if earlier else last.get(path), latest
            comparison = before and _difference(before, latest)
        except (EvaluatorError, OSError) as error:
            if isinstance(error, BrokenPipeError):
                raise
            show_error(error)
            continue
        if as_json:
            click.echo(json.dumps(latest | {"comparison": comparison and comparison["comparisons"][0]}))
        elif comparison:
            show(f"{as_terminal(brief_blocks(comparison))}\n")


def _difference(before: Summary, after: Summary) -> dict[str, Any] | None:
    """Compares each run under its own scoring, since that may be what was edited."""
    from evaluator.analysis.comparison import DifferentProblems, compare, pair_of
    from evaluator.analysis.stored_run import StoredRun
    from evaluator.store.folder import RunFolder

    if before["run"] == after["run"]:
        return None
    baseline, latest = (StoredRun.open(RunFolder(Path(summary["run"]))) for summary in (before, after))
    try:
        return compare([pair_of(baseline, latest, common=True)])
    except DifferentProblems:
        click.echo("There is no paired difference: the last run had none of these problems.", err=True)
        return None
