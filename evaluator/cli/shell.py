"""What all commands share: options, output, errors and exit statuses."""

import json
import logging
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import click

from evaluator.errors import EvaluatorError, first_line
from evaluator.report.escape import printable

PATH = click.Path(path_type=Path)
contract_option = click.option(
    "--contract",
    "paths",
    type=PATH,
    multiple=True,
    required=True,
    metavar="FILE",
    help="A contract; may be repeated.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)
set_option = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Override a key of the contract."
)
out_option = click.option(
    "--out", type=PATH, default="results", show_default=True, metavar="DIR", help="The folder of runs."
)


def show(text: str) -> None:
    click.echo(printable(text))


def show_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + printable(record.getMessage()), err=True)


class Shell(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        log, handler = logging.getLogger("evaluator"), _StandardError()
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("\nInterrupted. An unfinished run resumes with the same command.", err=True)
            sys.exit(130)
        except Exception as error:  # noqa: BLE001 - Python's own status, 1, would read as "a check said no".
            if ctx.params["traceback"]:
                click.echo(printable(traceback.format_exc()), err=True)
            click.echo(f"Error: {printable(_explain(error))}", err=True)
            sys.exit(error.exit_status if isinstance(error, EvaluatorError) else 3)
        finally:
            log.removeHandler(handler)


def _explain(error: Exception) -> str:
    if isinstance(error, EvaluatorError):
        return str(error)
    if isinstance(error, MemoryError):
        return "too little memory. Free some, or lower generation.batch_size."
    return f"{type(error).__name__}: {first_line(error)}. `evaluator --traceback ...` shows where."
