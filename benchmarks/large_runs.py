"""Time and peak memory of whole commands, on runs of ten times the usual size.

python -m benchmarks.large_runs

The runs are written directly, with MATH's worked solutions as outputs and three characters to a token.
"""

import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
from functools import cache
from itertools import product
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import math_pool
from benchmarks.peers.install import ROOT
from evaluator.contract.document import load_contract, to_toml
from evaluator.data.problems.problem import Problem
from evaluator.runner.provenance import provenance
from evaluator.scoring.calls import score_calls
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.selection import SINGLE
from evaluator.store.record import RunRecord
from evaluator.store.writer import RunWriter

# Each run's problems, samples and tokens.
RUNS = {
    "long": (30, 64, 30_000),
    "other": (30, 64, 30_000),
    "few": (5, 64, 200),
    "many": (5, 256, 200),
    "wide": (1000, 16, 200),
}
COMMANDS = (
    "compare long other --rescore",
    "rescore long --set=name=again",
    "report few",
    "report many",
    "report wide",
    "review wide --to review.csv",
    "table grid",
    "splits check expands.parquet",
)


@cache
def _material() -> tuple[list[dict[str, Any]], str]:
    pool = math_pool()
    return pool, " ".join(row["solution"].replace("boxed", "text") for row in pool)


def write_run(out: Path, name: str, problems: int, samples: int, tokens: int) -> None:
    (pool, text), draw = _material(), random.Random(name)
    keys = {"generation.do_sample": True, "generation.samples": samples, "generation.max_new_tokens": tokens}
    contract = load_contract(ROOT / "contracts/baseline.toml", keys | {"name": name})
    hashes = {"generation_hash": "0", "data_hash": str(problems), "scoring_hash": "0"}
    record = RunRecord.begin(
        name, origin="generated", problems=problems, examples={"row_ids": []}, **hashes, **provenance()
    )
    with RunWriter.create(
        out, list(map(str, range(problems))), to_toml(contract, out / name), record
    ) as writer:
        batch = []
        for number, source in enumerate(pool[:problems]):
            rows = []
            for sample in range(samples):
                start, answer = draw.randrange(len(text) - 3 * tokens), draw.choice(pool)["answer"]
                output = f"{text[start : start + 3 * tokens]}\n\\boxed{{{answer}}}"[-3 * tokens :]
                rows.append(
                    Problem(str(number), source["problem"], source["answer"]).columns()
                    | {
                        "sample": sample,
                        "call_index": 0,
                        "role": "answer",
                        "selection_score": None,
                        "kept": None,
                    }
                    | {
                        "output": output,
                        "finish_reason": "stop",
                        "input_tokens": 100,
                        "output_tokens": tokens,
                    }
                    | {
                        "output_token_ids": np.random.default_rng(start).integers(
                            0, 150_000, tokens, np.int32
                        )
                    }
                    | {"output_token_ends": np.arange(3, 3 * tokens + 1, 3, np.int32)}
                )
            score_calls(rows, ScoringRules(), SINGLE)
            batch += rows
            if len(batch) >= 64 or number == problems - 1:
                writer.add(batch)
                batch = []
        writer.finish()


def write_inputs(folder: Path) -> None:
    for name, size in RUNS.items():
        write_run(folder / "results", name, *size)
    for model, benchmark in product(range(20), range(13)):
        write_run(folder / "results", f"grid.m{model}.b{benchmark}", 250 + 50 * benchmark, 1, 8)
    text = pa.DictionaryArray.from_arrays(np.zeros(40_000, np.int32), ["x" * 500_000])
    pq.write_table(pa.table({"problem": text}), folder / "expands.parquet", store_schema=False)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_inputs, (Path(folder),))
        for command in COMMANDS:
            started = perf_counter()
            arguments = [sys.executable, "-m", "evaluator", *command.split()]
            process = subprocess.Popen(
                arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            print(
                f"{command}: {perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MB, "
                f"status {os.waitstatus_to_exitcode(status)}"
            )


if __name__ == "__main__":
    main()
