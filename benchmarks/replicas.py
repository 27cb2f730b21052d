"""A simulation of many GPUs: real Ray, scoring and writing, and an engine that only sleeps.

python -m benchmarks.replicas

Batches are the baseline's: 32 outputs of 512 tokens. With no sleep at all, the driver sets the pace.
"""

import json
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir, redirect_stderr
from functools import partial
from io import StringIO
from itertools import cycle, islice
from pathlib import Path

import evaluator
from benchmarks.harness import SETTINGS, write_inputs
from benchmarks.peers.install import ROOT
from evaluator.contract.overrides import parse_overrides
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

_BATCH = 32
_SECONDS_A_BATCH = 2.0
_BATCHES_A_REPLICA = 10


class SleepingEngine:
    def __init__(self, solutions: list[str], seconds: float, settings: EngineSettings) -> None:
        encoded = Tokenizer(settings.model_folder).encode(solutions, special_tokens=False)
        self._outputs = cycle([TokenOutput((ids * 512)[-512:]) for ids in encoded])
        self._seconds = seconds

    def generate(
        self, requests: Sequence[TokenRequest], decoding: Decoding, on_step: OnTokens
    ) -> Iterator[Finished]:
        time.sleep(self._seconds)
        yield list(enumerate(islice(self._outputs, len(requests))))

    def reload(self, settings: EngineSettings) -> None:
        pass

    def effective_settings(self) -> dict[str, object]:
        return {"engine": "sleeping"}

    def close(self) -> None:
        pass


def rows_a_second(replicas: int, seconds: float, batches: int) -> float:
    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stderr(StringIO()):
        write_inputs(Path(), batches * _BATCH)
        from benchmarks.replicas import SleepingEngine as Importable  # A replica cannot import __main__.

        host.BACKENDS["transformers"] = partial(
            Importable, json.loads(Path("solutions.json").read_text()), seconds
        )
        # In 16 bits, eight such engines pass the memory check on one small machine.
        overrides = parse_overrides((*SETTINGS, "model.dtype=bfloat16"))
        run = evaluator.run(
            ROOT / "contracts/baseline.toml", overrides=overrides, device="cpu", replicas=replicas
        )
        return float(run.summary["problems"] / run.summary["generate_seconds"])


def main() -> None:
    os.environ["PYTHONPATH"] = str(ROOT)
    for count in (1, 2, 4, 8):
        rate = rows_a_second(count, _SECONDS_A_BATCH, count * _BATCHES_A_REPLICA)
        ideal = count * _BATCH / _SECONDS_A_BATCH
        print(f"{count} replicas: {rate:.1f} rows a second, {rate / ideal:.1%} of the ideal")
    print(f"8 replicas that take no time: {rows_a_second(8, 0, 400):,.0f} rows a second")


if __name__ == "__main__":
    main()
