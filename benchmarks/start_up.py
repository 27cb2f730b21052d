"""The time of a run outside generating, beside the last release and beside a bare script that starts vLLM.

python -m benchmarks.start_up --help
"""

import json
import os
import tempfile
from contextlib import closing
from pathlib import Path

import click

from benchmarks.peers.install import ROOT
from benchmarks.release import RELEASE, check_out, measure
from benchmarks.speed import FAST, OFFLINE, WORKLOADS, describe_work, time_once
from benchmarks.verdict import medians
from evaluator.contract.overrides import parse_overrides
from evaluator.engines.local.open_host import open_host
from evaluator.engines.local.preparing import prepare_samplers
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.runner.plan import make_plan

ONE_TOKEN = (*WORKLOADS["fast"], "data.subset=1", "generation.max_new_tokens=1")


def outside_generating(code: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--set={each}" for each in ONE_TOKEN]
        seconds, _ = measure(code, Path(folder), "-m", "evaluator", "run", "fast", *flags)
        [record] = Path(folder).glob("results/*/run.json")
        return seconds - float(json.loads(record.read_text())["timings"]["generate_seconds"])


@click.command()
@click.option("--release", default=RELEASE, show_default=True, help="A commit of this repository.")
@click.option("--rounds", default=3, show_default=True)
def main(release: str, rounds: int) -> None:
    os.environ.update(OFFLINE)
    plan = make_plan(FAST, parse_overrides(ONE_TOKEN))
    with closing(open_host(DeviceRequest())) as host:
        [sampler] = prepare_samplers([plan.workload], host)
    work = describe_work(sampler)
    if "kv_cache_memory_bytes" in work["vllm"]:  # vLLM's own blocks are larger than ours, and it keeps one.
        work["vllm"]["kv_cache_memory_bytes"] *= 2
    with tempfile.TemporaryDirectory() as scratch:
        released = check_out(release, Path(scratch))
        contenders = {
            "now": lambda: outside_generating(ROOT),
            release: lambda: outside_generating(released),
            "bare vLLM": lambda: time_once("vllm-loop", work, FAST, ())[0],
        }
        seconds = medians(contenders, rounds)
    for other in (release, "bare vLLM"):
        print(f"now takes {seconds['now'] / seconds[other]:.2f} of the time of {other}")


if __name__ == "__main__":
    main()
