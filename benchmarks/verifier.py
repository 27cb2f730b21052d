"""Accuracy and speed of the verifier beside Math-Verify, on one core. Imports are not timed.

python -m benchmarks.verifier PAIRS.jsonl

Each line of the file has `reference`, `candidate`, `equivalent` and, if wanted, `origin` and `tolerance`.
A file of whole outputs has `problem`, `reference`, `output`, `right` and `set` instead.
Lenient is `generous`, and `rounded` where a pair has `tolerance` or its set is minerva.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.peers.install import ROOT, peer_python

_ROUNDS = 3


def one_pass(name: str, pairs_file: str) -> Any:
    python = sys.executable if name != "math-verify" else peer_python()
    # Installed on its own, Math-Verify would not have FLINT under its SymPy.
    environment = os.environ | ({} if name != "math-verify" else {"SYMPY_GROUND_TYPES": "python"})
    command = [python, str(ROOT / "benchmarks/peers/time_verifier.py"), name, pairs_file]
    return json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def main() -> None:
    [pairs_file] = sys.argv[1:]
    pairs = [json.loads(line) for line in Path(pairs_file).read_bytes().splitlines()]
    pairs = [{"equivalent": pair.get("right"), "origin": pair.get("set", "pairs")} | pair for pair in pairs]
    peer_python()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    passes: dict[str, list[Any]] = {"evaluator": [], "evaluator, lenient": [], "math-verify": []}
    for _ in range(_ROUNDS):
        for name, results in passes.items():
            results.append(one_pass(name, pairs_file))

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
