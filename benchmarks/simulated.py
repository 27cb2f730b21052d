"""Steps and host time on the simulated cards of tests/simulation, where a forward pass takes no time.

python -m benchmarks.simulated [baseline|host|aime|race|graphs]...
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

from benchmarks import real_shape
from benchmarks.peers.install import ROOT
from evaluator.contract.files import read_toml

_CONTRACT = ROOT / "contracts/baseline.toml"
_AIME = ("data.subset=30", "generation.do_sample=true", "generation.samples=64")
# The card, the mean length of an output if it can end, and the command's flags.
WORK = {
    "baseline": ("h100", 0, ["--gpu-memory=0.9"]),
    "host": ("h100", 0, ["--set=data.subset=200"]),
    "aime": ("4090", 3000, [f"--set={key}" for key in (*_AIME, "generation.max_new_tokens=32768")]),
}


def measure(flags: list[str]) -> None:
    """Runs the command with its engine in this process, and divides the engine's time among its three parts."""
    from evaluator.engines.local.vllm import backend as vllm_backend
    from evaluator.engines.local.vllm import settings as vllm_settings
    from evaluator.engines.local.worker import host

    os.environ.update(vllm_settings.variables(batch_invariant=False))
    from vllm.v1.engine.core_client import InprocClient

    from evaluator.cli import main as command
    from tests.simulation.worker import SimulatedWorker
    from tests.support.in_process import InProcessWorker

    seconds: defaultdict[str, float] = defaultdict(float)

    def timed(owner: type, name: str, part: str) -> None:
        method: Callable[..., Any] = getattr(owner, name)

        def counting(*arguments: Any, **keywords: Any) -> Any:
            started = perf_counter()
            result = method(*arguments, **keywords)
            seconds[part] += perf_counter() - started
            return result

        setattr(owner, name, counting)

    timed(SimulatedWorker, "execute_model", "model")
    timed(InprocClient, "get_output", "core")
    timed(vllm_backend.VllmBackend, "_submit", "submitting")
    vars(host)["WorkerProcess"] = InProcessWorker
    command(["run", str(_CONTRACT), "--set=generation.batching=continuous", *flags], standalone_mode=False)
    Path("seconds.json").write_text(json.dumps(seconds))


def simulate(name: str, folder: Path) -> str:
    from tests.simulation.commands import environment

    card, mean_length, flags = WORK[name]
    _put_model(folder)
    subprocess.run(
        [sys.executable, "-c", f"from benchmarks.simulated import measure; measure({flags!r})"],
        cwd=folder,
        env=environment(card, folder / "hub") | {"SIMULATED_MEAN_LENGTH": str(mean_length)},
        capture_output=True,
        check=True,
    )
    [run] = folder.glob("results/*/run.json")
    record, seen, seconds = (
        json.loads(file.read_text()) for file in (run, folder / "card.json", folder / "seconds.json")
    )
    whole = record["timings"]["generate_seconds"]
    vllm = seconds["core"] + seconds["submitting"] - seconds["model"]
    parts = {"in all": whole, "vLLM's": vllm, "the simulation's": seconds["model"]}
    parts["ours"] = whole - vllm - seconds["model"]
    return (
        f"{name}: {seen['steps']:,} steps of up to {seen['most_rows']} rows, {seen['preempted']:,} preemptions, "
        f"{seen['cache_bytes'] / 2**30:.1f} GiB of cache\n  ms a step: "
        + ", ".join(f"{1000 * value / seen['steps']:.2f} {part}" for part, value in parts.items())
    )


def graph_steps(folder: Path) -> str:
    """Counts the steps of `fast` that admit a prompt, and so have no CUDA graph, with and without groups."""
    from tests.simulation.cards import CARDS
    from tests.simulation.commands import environment

    _put_model(folder)
    lines = []
    for card in CARDS:
        variables = environment(card, folder / "hub") | {"SIMULATED_MEAN_LENGTH": "250"}
        dtype = "float16" if card == "t4" else "bfloat16"
        counts = []
        for is_grouped in (False, True):
            script = f"from benchmarks.simulated import run_fast; run_fast({dtype!r}, {is_grouped})"
            subprocess.run(
                [sys.executable, "-c", script], cwd=folder, env=variables, capture_output=True, check=True
            )
            seen = json.loads((folder / "card.json").read_text())
            without = seen["prompt_steps"]
            counts.append(
                f"{seen['steps'] - without:,} with a graph and {without:,} without ({without / seen['steps']:.1%})"
            )
        lines.append(f"{card}: one by one, {counts[0]}; in groups, {counts[1]}")
    return "\n".join(lines)


def run_fast(dtype: str, is_grouped: bool) -> None:
    from evaluator.cli import main as command
    from evaluator.engines.local.sizing import tuning

    if not is_grouped:
        vars(tuning)["_ADMISSION_SHARE"] = 0.0
    command(["run", "fast", f"--set=model.dtype={dtype}"], standalone_mode=False)


def race_steps(folder: Path) -> str:
    """Counts the steps of races of two prompts on the 1,000 problems, over those of running both whole."""
    from tests.simulation.commands import environment

    _put_model(folder)
    (folder / "mine.toml").write_text(
        f'extends = "{_CONTRACT}"\nname = "mine"\nprompt.template = "Do: {{problem}}"'
    )

    def steps(command: str, mean_length: int, gap: float = 0) -> tuple[int, Any]:
        script = f"from benchmarks.simulated import with_gap; with_gap({gap}, {command!r})"
        variables = environment("h100", folder / "hub") | {"SIMULATED_MEAN_LENGTH": str(mean_length)}
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=folder, env=variables, capture_output=True, check=True
        )
        return json.loads((folder / "card.json").read_text())["steps"], json.loads(done.stdout)

    lines = []
    for mean_length, lengths in ((0, "all at the limit"), (150, "150 tokens on average")):
        whole, _ = steps("run", mean_length)
        for gap in (0, 0.1):
            raced, result = steps("race", mean_length, gap)
            [comparison] = result["comparisons"]
            lines.append(
                f"race, {lengths}, gap {gap}: {comparison['verdict']} after {comparison['problems']} problems, "
                f"{raced:,} steps, {raced / whole:.2f} of the {whole:,} of two whole runs"
            )
    return "\n".join(lines)


def with_gap(gap: float, name: str) -> None:
    """Runs a command on both prompts. The card's tokens mean nothing, so verdicts are dealt: a fifth of them differ."""
    from evaluator.cli import main as command
    from evaluator.runner import recorder

    original = vars(recorder.Recorder)["_rows"]

    def rows(self: Any, *place: Any) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = original(self, *place)
        draw, is_mine = place[0] % 20 / 20 + 0.01, self._job.plan.contract.name == "mine"
        found[0]["correct"] = draw < 0.1 + gap / 2 if is_mine else 0.1 + gap / 2 <= draw < 0.2
        return found

    with patch.object(recorder.Recorder, "_rows", rows):
        command(
            [name, str(_CONTRACT), "mine.toml", "--set=generation.batching=continuous", "--fresh", "--json"],
            standalone_mode=False,
        )


def _put_model(folder: Path) -> None:
    from tests.simulation.models import put_in_cache

    model, config = read_toml(_CONTRACT)["model"], real_shape.CONFIG | {"max_position_embeddings": 40_960}
    put_in_cache(folder / "hub", model["id"], model["revision"], config, {"BF16": real_shape.PARAMETERS})


def main() -> None:
    parts = {name: partial(simulate, name) for name in WORK} | {"race": race_steps, "graphs": graph_steps}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            print(parts[name](Path(folder)), flush=True)


if __name__ == "__main__":
    main()
