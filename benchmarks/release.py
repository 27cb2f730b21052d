"""The commands that need no model, beside the last release's code.

python -m benchmarks.release --help

Each side writes its own runs, so that neither skips work for a run of another scoring version.
"""

import compileall
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections import defaultdict
from io import BytesIO
from pathlib import Path
from time import perf_counter

import click

from benchmarks.peers.install import ROOT

RELEASE = "3b54307"
COMMANDS = {
    "score": "score outputs.jsonl",
    "report": "report wide",
    "report-json": "report wide --json",
    "compare": "compare long other --rescore",
    "compare-wide": "compare wide wider",
    "rescore": "rescore long --set=name=again",
}
_WRITE = """
from pathlib import Path
from benchmarks import harness, large_runs
harness.write_inputs(Path(), 100_000)
for name in ("long", "other", "wide"):
    large_runs.write_run(Path("results"), name, *large_runs.RUNS[name])
large_runs.write_run(Path("results"), "wider", *large_runs.RUNS["wide"])
"""


def measure(code: Path, folder: Path, *arguments: str) -> tuple[float, float]:
    """Returns the seconds and the peak megabytes of Python on this code."""
    started = perf_counter()
    with (folder / "said").open("wb") as said:
        environment = os.environ | {"PYTHONPATH": str(code)}
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=said, stderr=said
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException((folder / "said").read_text()[-2000:])
    return perf_counter() - started, usage.ru_maxrss / 1024


def check_out(commit: str, folder: Path) -> Path:
    """Puts a commit's code into a folder, and compiles both sides, as an installer would."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    for code in (folder, ROOT):
        compileall.compile_dir(code / "evaluator", quiet=1)
    return folder


@click.command()
@click.option("--release", default=RELEASE, show_default=True, help="A commit of this repository.")
@click.option("--only", multiple=True, type=click.Choice(list(COMMANDS)), default=list(COMMANDS))
@click.option("--rounds", default=2, show_default=True)
def main(release: str, only: tuple[str, ...], rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"now": ROOT, release: check_out(release, Path(scratch, "code"))}
        for side, code in sides.items():
            Path(scratch, side).mkdir()
            measure(code, Path(scratch, side), "-c", _WRITE)
        for command in map(COMMANDS.__getitem__, only):
            found = defaultdict(list)
            for round_ in range(rounds):
                for side in list(sides)[:: -1 if round_ % 2 else 1]:
                    found[side].append(
                        measure(sides[side], Path(scratch, side), "-m", "evaluator", *command.split())
                    )
            seconds = {side: statistics.median(time for time, _ in found[side]) for side in sides}
            each = (
                f"{side} {seconds[side]:.1f} s, {max(size for _, size in found[side]):.0f} MB"
                for side in sides
            )
            click.echo(f"{command}: {'; '.join(each)}; {seconds[release] / seconds['now']:.2f} times as fast")


if __name__ == "__main__":
    main()
