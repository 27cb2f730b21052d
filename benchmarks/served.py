"""The rate of requests to a mock server that takes 100 ms for each, beside the ideal and the client alone.

python -m benchmarks.served
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from benchmarks.harness import write_inputs
from benchmarks.peers.install import ROOT
from tests.support.mock_server import mock_server

_SECONDS, _AT_ONCE, _ROWS = 0.1, 64, 19_200


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, mock_server(_SECONDS) as server:
        write_inputs(Path(folder), _ROWS)
        keys = ("generation.engine=openai", "model.id=served", "data.file=problems.jsonl")
        command = [sys.executable, "-m", "evaluator", "run", str(ROOT / "contracts/baseline.toml"), "--json"]
        command += [
            f"--base-url={server.url}",
            f"--concurrency={_AT_ONCE}",
            *(f"--set={key}" for key in keys),
        ]
        started = perf_counter()
        summary = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
        times = {"generating": summary["generate_seconds"], "the whole process": perf_counter() - started}
        peer = [sys.executable, "-m", "benchmarks.peers.openai_client", server.url, str(_AT_ONCE), str(_ROWS)]
        times["the official client alone"] = float(subprocess.check_output(peer, cwd=ROOT))
    for name, seconds in times.items():
        print(
            f"{name}: {_ROWS / seconds:.0f} a second, {_ROWS * _SECONDS / _AT_ONCE / seconds:.0%} of the ideal"
        )


if __name__ == "__main__":
    main()
