"""Inputs for the benchmarks that need no model, and an engine that answers at once.

Problems are MATH's, repeated. Outputs are its worked solutions, drawn out to 512 tokens.
"""

import json
import resource
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.peers.install import ROOT
from benchmarks.speed import WORKLOADS
from evaluator.cli import program
from evaluator.data.splits.recipe import read_recipe
from evaluator.data.splits.sources import fetch
from evaluator.engines.local.backend import (
    Decoding,
    EngineSettings,
    Finished,
    OnTokens,
    TokenOutput,
    TokenRequest,
)
from evaluator.engines.local.model.tokenizer import Tokenizer
from evaluator.engines.local.worker import host

_TOKENS = 512
_SOLUTIONS = 2000
SETTINGS = (
    *WORKLOADS["base"],
    "generation.engine=transformers",
    "data.file=problems.jsonl",
    f"generation.max_new_tokens={_TOKENS}",
)
RUN = ["run", f"--contract={ROOT}/contracts/baseline.toml", *(f"--set={setting}" for setting in SETTINGS)]


class InstantEngine:
    def __init__(self, settings: EngineSettings) -> None:
        solutions = json.loads(Path("solutions.json").read_text())
        encoded = Tokenizer(settings.model_folder).encode(solutions, special_tokens=False)
        self._outputs = cycle([TokenOutput((ids * _TOKENS)[-_TOKENS:]) for ids in encoded])

    def generate(
        self, requests: Sequence[TokenRequest], decoding: Decoding, on_step: OnTokens
    ) -> Iterator[Finished]:
        yield list(enumerate(islice(self._outputs, len(requests))))

    def reload(self, settings: EngineSettings) -> None:
        pass

    def effective_settings(self) -> dict[str, object]:
        return {"engine": "instant"}

    def close(self) -> None:
        pass


def math_pool() -> list[dict[str, Any]]:
    source = read_recipe(ROOT / "splits/recipe.toml").pool
    return [row for row in json.loads(fetch(source).read_bytes()) if row["answer"]]


def write_inputs(folder: Path, rows: int) -> None:
    pool = math_pool()
    pool = pool[:: len(pool) // _SOLUTIONS][:_SOLUTIONS]
    (folder / "solutions.json").write_text(json.dumps([row["solution"] for row in pool]))
    with (folder / "problems.jsonl").open("w") as problems, (folder / "outputs.jsonl").open("w") as outputs:
        for row in islice(cycle(pool), rows):
            problem = {key: row[key] for key in ("problem", "answer", "type", "level")}
            print(json.dumps(problem), file=problems)
            print(json.dumps(problem | {"output": (row["solution"] * 100)[-1500:]}), file=outputs)


def measure(folder: Path, arguments: list[str]) -> tuple[float, float]:
    from benchmarks.harness import InstantEngine as Importable  # The worker cannot import __main__.

    host.BACKENDS["transformers"] = Importable
    started = perf_counter()
    with chdir(folder), redirect_stdout(StringIO()), redirect_stderr(said := StringIO()):
        try:
            sys.argv[1:] = arguments
            program()
        except SystemExit as end:
            if end.code:
                raise RuntimeError(said.getvalue()) from end
    return perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
