"""The `evaluator` command. Each command imports what it needs when it runs, to keep `--help` quick."""

import atexit
import gc
import os

import click

from evaluator.cli.contracts import benchmarks, check, init
from evaluator.cli.examples import add_examples
from evaluator.cli.gate import gate
from evaluator.cli.generating import doctor, replay
from evaluator.cli.nightly import nightly
from evaluator.cli.reports import compare, export, report, runs, show_problem, table
from evaluator.cli.running import extend, race, run
from evaluator.cli.scoring import rescore, review, score, verify
from evaluator.cli.shell import OWN_PROCESS, Shell
from evaluator.cli.splits import splits
from evaluator.version import __version__


@click.group(
    cls=Shell,
    commands=[
        *(run, extend, race, replay, check, doctor, init, benchmarks, splits, verify, score, rescore, review),
        *(report, compare, table, gate, show_problem, runs, export, nightly),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
@click.option(
    "--traceback", is_flag=True, envvar="EVALUATOR_TRACEBACK", help="Show the traceback of an error."
)
def main(traceback: bool) -> None:
    """Evaluate language models on maths problems, under rules fixed beforehand."""


add_examples(main)


def program() -> None:
    # Large files make many objects, which each collection would walk again.
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)  # Python would collect once more as it ends.
    # polars would keep what it has freed for a second and a half, while the next query takes more.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:100,muzzy_decay_ms:0")
    main(prog_name="evaluator", obj=OWN_PROCESS)
