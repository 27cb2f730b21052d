"""Large runs for the commands that need no model.

They are written directly, with MATH's worked solutions as outputs and three characters to a token.
"""

import random
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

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
    "wide": (1000, 16, 200),
}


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
