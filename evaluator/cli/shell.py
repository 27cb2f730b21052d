"""What all commands share: options, output, errors and exit statuses."""

import json
import logging
import os
import shlex
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO, TypeVar

import click

from evaluator.analysis.json_form import as_json as to_json
from evaluator.cli.completion import complete_contract, complete_key
from evaluator.errors import NEEDS_REUSE, EvaluatorError, InputError, first_line
from evaluator.report.document import printable
from evaluator.util.redaction import without_secrets

Command = TypeVar("Command", bound=Callable[..., None])

OWN_PROCESS = "own process"  # The context's object, unless another program has called the command.
_KEYS_OF_FLAGS = {
    "model": "model.id",
    "data": "data.file",
    "limit": "data.subset",
    "tasks": "data.benchmark",
    "prompt": "prompt.template",
    "max_tokens": "generation.max_new_tokens",
}
PATH = click.Path(path_type=Path)


class _Contract(click.Path):
    """A contract's file or name."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from evaluator.contract.files import contract_file

        return Path(value) if ctx and ctx.resilient_parsing else contract_file(value)


CONTRACT = _Contract()
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)
set_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    shell_complete=complete_key,
    help="Override a key of the contract.",
)
out_option = click.option(
    "--out", type=PATH, default="results", show_default=True, metavar="DIR", help="The folder of runs."
)
trust_scorer_option = click.option(
    "--trust-scorer", is_flag=True, help="Run the Python file that strategy.scorer names."
)
unseal_option = click.option(
    "--unseal", metavar="REASON", help="Run sealed problems, and enter that in the ledger."
)
fresh_option = click.option(
    "--fresh", is_flag=True, help="Start a new run even if an unfinished one could be resumed."
)
markdown_option = click.option("--markdown", is_flag=True, help="Print Markdown, for pasting.")
chart_option = click.option(
    "--chart", type=PATH, metavar="FILE", help="Also write the main figure, as .svg, .png or .pdf."
)
full_option = click.option("--full", is_flag=True, help="Show every table, also of a very large run.")
keep_held_out_option = click.option(
    "--keep-held-out",
    is_flag=True,
    help="Write validation and benchmark problems too. Sealed ones are never written.",
)
to_option = click.option(
    "--to",
    "target",
    type=PATH,
    metavar="FILE",
    help="A new .jsonl or .parquet file.  [default: standard output]",
)


def contract_arguments(command: Command) -> Command:
    """Contracts are plain arguments, so that a shell glob works, or follow --contract."""
    click.option(
        "--contract",
        "paths",
        type=CONTRACT,
        multiple=True,
        metavar="FILE",
        help="A contract; may be repeated.",
    )(command)
    return click.argument(
        "arguments", type=CONTRACT, nargs=-1, metavar="[CONTRACT]...", shell_complete=complete_contract
    )(command)


def require_contracts(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    if not paths:
        raise click.UsageError("Give a contract, such as contracts/quickstart.toml.")
    return paths


def show(text: str, file: TextIO | None = None) -> None:
    click.echo(printable(text), file)


def show_error(error: Exception) -> None:
    click.echo(f"Error: {printable(_explain(error))}", err=True)


def show_json(document: object) -> None:
    click.echo(json.dumps(to_json(document), indent=2))


def require_one_form(as_json: bool, markdown: bool) -> None:
    if as_json and markdown:
        raise InputError("--json and --markdown both go to standard output. Give one.")


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + printable(record.getMessage()), err=True)


class Shell(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["typed"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        log = logging.getLogger("evaluator")
        handler = _StandardError()
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        if (
            threading.current_thread() is threading.main_thread()
        ):  # SIGTERM stops a command as cleanly as Ctrl-C.
            ctx.call_on_close(
                partial(
                    signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
                )
            )
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            raise _with_key(error) from None
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt as error:
            click.echo("\nInterrupted.", err=True)
            if ctx.invoked_subcommand in ("run", "extend", "race"):
                show(f"This resumes it:\n  {_resuming_command(ctx.meta['typed'], error)}", sys.stderr)
            sys.exit(130)
        except Exception as error:  # noqa: BLE001 - Python's own status, 1, would read as "a check said no".
            if ctx.params["traceback"]:
                click.echo(printable(traceback.format_exc()), err=True)
            show_error(error)
            sys.exit(error.exit_status if isinstance(error, EvaluatorError) else 3)
        finally:
            log.removeHandler(handler)


def _resuming_command(typed: Sequence[str], error: KeyboardInterrupt) -> str:
    words = [word for word in typed if word != "--fresh"]
    if NEEDS_REUSE in getattr(error, "__notes__", ()) and "--reuse" not in words:
        words.append("--reuse")
    return shlex.join(["evaluator", *map(without_secrets, words)])


def _with_key(error: click.NoSuchOption) -> click.UsageError:
    """Points from a flag that other tools have, such as --model, to the key that does its job."""
    from evaluator.contract.keys import KEYS

    word = error.option_name.lstrip("-").replace("-", "_")
    key = _KEYS_OF_FLAGS.get(word) or next(
        (key for key in KEYS if key == word == "name" or key.endswith(f".{word}")), None
    )
    takes_keys = error.ctx and any("--set" in each.opts for each in error.ctx.command.params)
    if not (key and takes_keys):
        return error
    return click.UsageError(
        f"{error.option_name} is a key of the contract. Pass --set {key}=VALUE.", error.ctx
    )


def _explain(error: Exception) -> str:
    if isinstance(error, EvaluatorError):
        return str(error)
    if isinstance(error, MemoryError):
        return "too little memory. Free some, or lower generation.batch_size."
    return f"{type(error).__name__}: {first_line(error)}. `evaluator --traceback ...` shows where."
