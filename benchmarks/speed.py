"""Whole-process time of evaluator beside lm-eval and two plain loops, on the same prompts and model.

python -m benchmarks.speed --help
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import click

from benchmarks.peers.install import ROOT, peer_python
from evaluator import load_results
from evaluator.contract.overrides import parse_overrides
from evaluator.engines.local.open_host import open_host
from evaluator.engines.local.preparing import prepare_samplers
from evaluator.engines.local.sampler import LocalSampler
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.runner.plan import make_plan

CONTRACT, FAST = ROOT / "contracts/boxed_direct.toml", ROOT / "contracts/fast.toml"
_SMALL = ("model.dtype=float32", "generation.max_new_tokens=128")
WORKLOADS = {
    "base": (
        "model.id=HuggingFaceTB/SmolLM2-135M",
        "model.revision=93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
        *_SMALL,
    ),
    # Outputs that end at very different lengths.
    "chat": (
        *(
            "model.id=HuggingFaceTB/SmolLM2-135M-Instruct",
            "model.revision=12fd25f77366fa6b3b4b768ec3050bf629380bac",
        ),
        *(*_SMALL, "prompt.chat_template=true", f"data.file={ROOT}/contracts/quickstart.jsonl"),
        *("prompt.template={problem}", "generation.max_new_tokens=192"),
    ),
    "contract": (),
}
WORKLOADS["fast"] = (*WORKLOADS["base"], "generation.max_new_tokens=512", "data.subset=64")
# Our ways to run. Only the workload `fast` has the last, whose outputs are cut where they loop.
MODES = {
    "fixed": ("generation.batching=fixed", "generation.stop_after=[]"),
    "continuous": ("generation.batching=continuous", "generation.stop_after=[]"),
    "fast": (),
}
# Each peer, and those of ours that it is held against.
PEERS = {
    "vllm-loop": ("fixed", "continuous"),
    "lm-eval": ("fixed",),
    "lm-eval-auto": ("continuous", "fast"),
    "transformers": ("fixed",),
}
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
}


class Contender(NamedTuple):
    command: Sequence[object]
    outputs: Callable[[], list[str]]
    environment: dict[str, str]
    endings: Callable[[], list[str]] = list  # the finish reasons, which only our runs have


def count_same(whole: Sequence[str], outputs: Sequence[str], endings: Sequence[str]) -> int:
    """Counts the outputs that are the whole ones, or their beginning where the loop rule stopped them."""
    return sum(
        output == expected or (ending == "loop" and output != "" and expected.startswith(output))
        for expected, output, ending in zip(whole, outputs, endings or [""] * len(outputs), strict=True)
    )


def ours(contract: Path, assignments: Sequence[str], device: str, scratch: Path) -> Contender:
    command = [sys.executable, "-m", "evaluator", "run", contract, "--out", scratch, "--device", device]
    command += [f"--set={assignment}" for assignment in assignments]

    def column(name: str) -> list[str]:
        return load_results(scratch).collect()[name].to_list()

    return Contender(command, partial(column, "output"), {}, partial(column, "finish_reason"))


def plain_loop(engine: str, work: dict[str, Any], scratch: Path) -> Contender:
    (scratch / "job.json").write_text(json.dumps(work))
    command = [sys.executable, ROOT / "benchmarks/peers/plain_loops.py", engine, "job.json", "outputs.json"]
    return Contender(
        command,
        lambda: json.loads((scratch / "outputs.json").read_text()),
        {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"},
    )


def lm_eval(batch_size: object, work: dict[str, Any], scratch: Path) -> Contender:
    (scratch / "prompts.jsonl").write_text(
        "\n".join(json.dumps({"prompt": p, "answer": "0"}) for p in work["prompts"])
    )
    task = {
        "task": "same_prompts",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "prompts.jsonl"}, "cache_dir": "cache"},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "prompt",
        "doc_to_target": "answer",
        "generation_kwargs": {
            "until": work["stop"],
            "do_sample": False,
            "temperature": 0,
            "max_gen_toks": work["new_tokens"],
        },
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    (scratch / "task.yaml").write_text(json.dumps(task))
    model = {"pretrained": work["model"], "dtype": work["dtype"], **work["vllm"]}
    command = [peer_python(), "-m", "lm_eval", "--model", "vllm", "--model_args", json.dumps(model)]
    command += [
        "--tasks",
        "task.yaml",
        "--batch_size",
        str(batch_size),
        "--log_samples",
        "--output_path",
        "out",
    ]

    def outputs() -> list[str]:
        [samples] = scratch.glob("out/**/samples_*.jsonl")
        rows = sorted(map(json.loads, samples.read_bytes().splitlines()), key=lambda row: row["doc_id"])
        return [row["resps"][0][0] for row in rows]

    return Contender(command, outputs, {})


def describe_work(sampler: LocalSampler) -> dict[str, Any]:
    """The peers get a context and a cache of the right size, and on a CPU are spared minutes of compiling."""
    contract, tuning = sampler.workload.contract, sampler.settings.tuning
    prompts = [
        sampler.prompts.tokenizer.as_sent(sampler.workload.prompt_for(text))
        for text in sampler.workload.problems.values()
    ]
    on_cpu = {"enforce_eager": True, "kv_cache_memory_bytes": tuning.kv_cache_bytes}
    return {
        "model": str(sampler.settings.model_folder),
        "dtype": contract.model.dtype,
        "device": sampler.settings.device,
        "prompts": prompts,
        "batch_size": contract.generation.batch_size,
        "stop": contract.generation.stop,
        "new_tokens": contract.generation.max_new_tokens,
        "vllm": {
            "max_model_len": tuning.max_model_len,
            **(on_cpu if sampler.settings.device == "cpu" else {}),
        },
    }


def time_once(
    name: str, work: dict[str, Any], contract: Path, assignments: Sequence[str]
) -> tuple[float, list[str], list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if name in MODES:
            contender = ours(contract, (*assignments, *MODES[name]), work["device"], scratch)
        elif name.startswith("lm-eval"):
            contender = lm_eval("auto" if name.endswith("auto") else work["batch_size"], work, scratch)
        else:
            contender = plain_loop(name.removesuffix("-loop"), work, scratch)
        started = perf_counter()
        result = subprocess.run(
            list(map(str, contender.command)),
            cwd=scratch if name in PEERS else None,
            env=os.environ | OFFLINE | contender.environment,
            capture_output=True,
            text=True,
        )
        seconds = perf_counter() - started
        if result.returncode:
            raise click.ClickException(f"{name} failed:\n{result.stdout[-2000:]}{result.stderr[-3000:]}")
        return seconds, contender.outputs(), contender.endings()


@click.command()
@click.option(
    "--workload",
    type=click.Choice(list(WORKLOADS)),
    default="base",
    help="`contract` is boxed_direct as shipped, and `fast` that contract on a small model.",
)
@click.option("--set", "extra", multiple=True, metavar="KEY=VALUE", help="Another model, size or budget.")
@click.option("--device", default="auto")
@click.option("--rounds", default=3, show_default=True)
@click.option("--peer", "peers", multiple=True, type=click.Choice(list(PEERS)), default=list(PEERS))
def main(workload: str, extra: tuple[str, ...], device: str, rounds: int, peers: tuple[str, ...]) -> None:
    assignments, contract = (*WORKLOADS[workload], *extra), FAST if workload == "fast" else CONTRACT
    plan = make_plan(contract, parse_overrides((*assignments, "generation.batching=continuous")))
    with closing(open_host(DeviceRequest(device))) as host:
        [sampler] = prepare_samplers([plan.workload], host)
    work = describe_work(sampler)
    modes = {peer: [mode for mode in PEERS[peer] if mode != "fast" or contract == FAST] for peer in peers}
    # The first peer runs first, and all outputs are held against its own.
    names = [*peers, *dict.fromkeys(mode for each in modes.values() for mode in each)]
    times: dict[str, list[float]] = {name: [] for name in names}
    same = dict.fromkeys(names, len(plan.problems))
    reference: list[str] = []
    for round_ in range(rounds):
        for name in names[:: -1 if round_ % 2 else 1]:
            seconds, outputs, endings = time_once(name, work, contract, assignments)
            reference = reference or outputs
            times[name].append(seconds)
            same[name] = min(same[name], count_same(reference, outputs, endings))
            print(
                f"round {round_ + 1}: {name} {seconds:.1f} s, {same[name]} the same",
                file=sys.stderr,
                flush=True,
            )

    median = {name: statistics.median(seconds) for name, seconds in times.items()}
    print(
        f"{plan.contract.model.id} on {sampler.environment['device_name']}, {len(reference)} problems, {rounds} rounds"
    )
    for name in names:
        ratio = "".join(
            f"  ours ({mode}) is {median[name] / median[mode]:.2f} times as fast"
            for mode in modes.get(name, ())
        )
        spread = f"({min(times[name]):.1f}-{max(times[name]):.1f})"
        print(f"{name:13} {median[name]:6.1f} s {spread:14} {same[name]}/{len(reference)} the same{ratio}")
    if min(same.values()) < len(reference):
        sys.exit("Some outputs differ, so these did not all do the same work. In float32 they should not.")


if __name__ == "__main__":
    main()
