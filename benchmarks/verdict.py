"""The time from a question to its verdict: `race` beside lm-eval, `extend` beside a cold run, and `check`.

python -m benchmarks.verdict --help
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, closing
from functools import partial
from pathlib import Path
from time import perf_counter

import click
import tomli_w

import evaluator
from benchmarks.peers.install import ROOT
from benchmarks.real_shape import TOKENIZER as MODEL
from benchmarks.speed import CONTRACT, OFFLINE, WORKLOADS, describe_work, lm_eval
from evaluator.contract.overrides import parse_overrides
from evaluator.engines.local.open_host import open_host
from evaluator.engines.local.preparing import prepare_samplers
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.runner.plan import make_plan

TEMPLATES = {
    "question": "Question: What is {problem}?\nAnswer:",
    "examples": "12 + 5 = 17\n31 - 9 = 22\n44 + 8 = 52\n{problem} =",
}


def write_arithmetic(count: int = 1000) -> list[str]:
    """Writes model-written sums and differences, and a contract for each prompt. Returns the answers."""
    sums = [(left, sign, right) for left in range(20, 90) for sign in "+-" for right in range(2, 20)]
    rows = [
        {
            "id": n,
            "problem": f"{left} {sign} {right}",
            "answer": str(left + (right if sign == "+" else -right)),
        }
        for n, (left, sign, right) in enumerate(random.Random(0).sample(sums, count))
    ]
    Path("sums.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, template in TEMPLATES.items():
        contract = {
            "format_version": 1,
            "name": name,
            "model": {"id": MODEL[0], "revision": MODEL[1], "dtype": "float32"},
            "data": {"file": "sums.jsonl"},
            "prompt": {"template": template},
            "generation": {"max_new_tokens": 16, "batch_size": 32, "stop": ["\n"]},
        }
        Path(f"{name}.toml").write_text(tomli_w.dumps(contract))
    return [str(row["answer"]) for row in rows]


def timed(command: Sequence[object], folder: Path = Path()) -> tuple[float, str]:
    started = perf_counter()
    result = subprocess.run(
        list(map(str, command)), cwd=folder, env=os.environ | OFFLINE, capture_output=True, text=True
    )
    if result.returncode:
        raise click.ClickException(result.stderr[-3000:])
    return perf_counter() - started, result.stdout


def medians(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for round_ in range(rounds):
        for name in list(contenders)[:: -1 if round_ % 2 else 1]:
            times[name].append(contenders[name]())
    for name, seconds in times.items():
        print(f"{name:10} {statistics.median(seconds):6.1f} s ({min(seconds):.1f}-{max(seconds):.1f})")
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def ours(*arguments: object) -> tuple[float, str]:
    return timed([sys.executable, "-m", "evaluator", *arguments])


def compare_race(rounds: int) -> None:
    """lm-eval gets the prompts of both contracts in one process, so it too starts only one engine."""
    answers, paths = write_arithmetic(), [Path(f"{name}.toml") for name in TEMPLATES]
    with closing(open_host(DeviceRequest())) as host:
        workloads = [make_plan(path, {"generation.batching": "continuous"}).workload for path in paths]
        first, second = map(describe_work, prepare_samplers(workloads, host))

    def race() -> float:
        seconds, printed = ours("race", *paths, "--fresh", "--json")
        [result] = json.loads(printed)["comparisons"]
        print(
            f"race: {result['verdict']} after {result['problems']} problems, {100 * result['difference']:+.1f} points"
        )
        return seconds

    def peer() -> float:
        with tempfile.TemporaryDirectory() as folder:
            contender = lm_eval(
                "auto", second | {"prompts": first["prompts"] + second["prompts"]}, Path(folder)
            )
            seconds, _ = timed(contender.command, Path(folder))
            right = [
                evaluator.score_output(*pair).correct
                for pair in zip(contender.outputs(), answers * 2, strict=True)
            ]
        print(
            f"lm-eval: {sum(right[: len(answers)])} and {sum(right[len(answers) :])} right of {len(answers)}"
        )
        return seconds

    seconds = medians({"race": race, "lm-eval": peer}, rounds)
    print(f"race is {seconds['lm-eval'] / seconds['race']:.2f} times as fast")


def compare_extend(rounds: int) -> None:
    """Times generating alone, on one warm engine."""
    small = parse_overrides(
        (*WORKLOADS["base"], "data.subset=16", "data.order=shuffled", "generation.batch_size=8")
    )
    small |= {"generation.do_sample": True, "generation.samples": 2, "generation.max_new_tokens": 96}
    with evaluator.Session() as session:
        source = session.run(CONTRACT, overrides=small)

        def extended(keys: dict[str, int]) -> float:
            return float(session.extend(source, overrides=keys).summary["generate_seconds"])

        def cold(keys: dict[str, int]) -> float:
            return float(
                session.run(CONTRACT, overrides=small | keys, fresh=True).summary["generate_seconds"]
            )

        for keys in ({"data.subset": 32}, {"generation.samples": 4}):
            seconds = medians({"extend": partial(extended, keys), "cold": partial(cold, keys)}, rounds)
            print(f"{keys}: extend takes {seconds['extend'] / seconds['cold']:.2f} of a cold run's time")


def compare_check(rounds: int) -> None:
    Path("small.jsonl").write_text(
        "\n".join(json.dumps({"output": f"{n}", "answer": n % 9}) for n in range(32))
    )
    ours("score", "small.jsonl")
    commands = {
        "report": ["report", "small"],
        "quickstart": ["check", ROOT / "contracts/quickstart.toml"],
        "MATH": ["check", CONTRACT, *(f"--set={each}" for each in WORKLOADS["base"])],
    }
    seconds = medians(
        {name: partial(lambda each: ours(*each)[0], each) for name, each in commands.items()}, rounds
    )
    for name in ("quickstart", "MATH"):
        print(f"check of {name} takes {seconds[name] / seconds['report']:.2f} times as long as report")


PARTS = {"race": compare_race, "extend": compare_extend, "check": compare_check}


@click.command()
@click.option("--only", type=click.Choice(list(PARTS)))
@click.option("--rounds", default=3, show_default=True)
def main(only: str | None, rounds: int) -> None:
    for name in [only] if only else PARTS:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            PARTS[name](rounds)


if __name__ == "__main__":
    main()
