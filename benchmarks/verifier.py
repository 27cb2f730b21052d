"""Accuracy and speed of the verifier beside Math-Verify, on one core. Imports are not timed.

python -m benchmarks.verifier PAIRS.jsonl

Each line of the file has `reference`, `candidate`, `equivalent` and, if wanted, `origin` and `tolerance`.
A file of whole outputs has `problem`, `reference`, `output`, `right` and `set` instead.
Of a gzipped corpus whose rows have a `basis`, it takes those that were "read": on the others all scorers agree.
Lenient is `generous`, and `rounded` where a pair has `tolerance` or its set is minerva.
"""

import gzip
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from benchmarks.peers.install import ROOT, peer_python


def one_pass(name: str, pairs: list[Any]) -> Any:
    python = sys.executable if name != "math-verify" else peer_python()
    # Installed on its own, Math-Verify would not have FLINT under its SymPy.
    environment = os.environ | ({} if name != "math-verify" else {"SYMPY_GROUND_TYPES": "python"})
    command = [python, str(ROOT / "benchmarks/peers/time_verifier.py"), name]
    return json.loads(
        subprocess.run(
            command, input=json.dumps(pairs).encode(), env=environment, capture_output=True, check=True
        ).stdout
    )


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--rounds", default=3, show_default=True)
def main(file: Path, rounds: int) -> None:
    content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    pairs = [pair for pair in map(json.loads, content.splitlines()) if pair.get("basis", "read") == "read"]
    pairs = [{"equivalent": pair.get("right"), "origin": pair.get("set", "pairs")} | pair for pair in pairs]
    peer_python()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    passes: dict[str, list[Any]] = {"evaluator": [], "evaluator, lenient": [], "math-verify": []}
    for _ in range(rounds):
        for name, results in passes.items():
            results.append(one_pass(name, pairs))

    speeds = []
    for name, results in passes.items():
        speeds.append(len(pairs) / statistics.median(result["seconds"] for result in results))
        print(f"{name}: {speeds[-1]:,.0f} pairs a second")
        for origin in (*sorted({pair["origin"] for pair in pairs}), "all"):
            judged = [
                (pair["equivalent"], verdict)
                for pair, verdict in zip(pairs, results[0]["verdicts"], strict=True)
                if origin in ("all", pair.get("origin"))
            ]
            accepts, rejects = judged.count((False, True)), judged.count((True, False))
            right = 1 - (accepts + rejects) / len(judged)
            print(
                f"  {origin} ({len(judged)}): {right:.1%} right, {accepts} false accepts, {rejects} false rejects"
            )
    print(
        f"evaluator is {speeds[0] / speeds[2]:.0f} times as fast, and {speeds[1] / speeds[2]:.0f} when lenient"
    )


if __name__ == "__main__":
    main()
