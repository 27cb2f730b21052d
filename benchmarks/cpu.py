"""Generating on a CPU: bfloat16 beside float32 and a plain vLLM loop, and beside a busy process.

python -m benchmarks.cpu --help
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import chdir, closing
from pathlib import Path

import click

import evaluator
from benchmarks.real_shape import save_real_shape
from benchmarks.speed import CONTRACT, OFFLINE, WORKLOADS, describe_work, plain_loop
from evaluator.contract.overrides import parse_overrides
from evaluator.engines.local.open_host import open_host
from evaluator.engines.local.preparing import prepare_samplers
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.runner.plan import make_plan


def ours(overrides: Mapping[str, object]) -> float:
    run = evaluator.run(CONTRACT, overrides=overrides, device="cpu")
    return float(run.summary["generate_seconds"])


def plain(overrides: Mapping[str, object]) -> float:
    with closing(open_host(DeviceRequest("cpu"))) as host:
        [sampler] = prepare_samplers([make_plan(CONTRACT, overrides).workload], host)
    if not sampler.settings.tuning.widens_linear_layers:
        print("This CPU has bfloat16 instructions, so the plain loop emulates nothing.")
    loop = plain_loop("vllm", describe_work(sampler), Path())
    environment = os.environ | OFFLINE | loop.environment
    subprocess.run(list(map(str, loop.command)), env=environment, check=True, capture_output=True)
    return float(json.loads(Path("seconds.json").read_text()))


def beside_a_busy_process(overrides: Mapping[str, object]) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            return ours(overrides)
        finally:
            neighbour.kill()


def medians(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for round_ in range(rounds):
        for name in list(contenders)[:: -1 if round_ % 2 else 1]:
            times[name].append(contenders[name]())
    for name, seconds in times.items():
        print(f"{name:10} {statistics.median(seconds):6.1f} s ({min(seconds):.1f}-{max(seconds):.1f})")
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def compare_dtypes(rounds: int) -> None:
    shape = save_real_shape(Path("real-shape").resolve())
    work = {"model.id": str(shape), "data.subset": 16, "generation.max_new_tokens": 16}
    seconds = medians(
        {
            "bfloat16": lambda: ours(work),
            "float32": lambda: ours(work | {"model.dtype": "float32"}),
            "plain loop": lambda: plain(work),
        },
        rounds,
    )
    print(f"bfloat16 takes {seconds['bfloat16'] / seconds['float32']:.2f} times as long as float32")
    print(f"bfloat16 is {seconds['plain loop'] / seconds['bfloat16']:.2f} times as fast as the plain loop")


def compare_loads(rounds: int) -> None:
    work = parse_overrides((*WORKLOADS["base"], "data.subset=16", "generation.max_new_tokens=32"))
    seconds = medians({"idle": lambda: ours(work), "busy": lambda: beside_a_busy_process(work)}, rounds)
    print(f"beside one busy process it takes {seconds['busy'] / seconds['idle']:.2f} times as long")


@click.command()
@click.option("--only", type=click.Choice(["dtype", "neighbour"]))
@click.option("--rounds", default=3, show_default=True)
def main(only: str | None, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if only != "neighbour":
            compare_dtypes(rounds)
        if only != "dtype":
            compare_loads(rounds)


if __name__ == "__main__":
    main()
