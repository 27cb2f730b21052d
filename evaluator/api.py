"""Running a contract from Python."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.analysis.summary import summarise_run
from evaluator.engines.local.engine import LocalEngine
from evaluator.engines.local.hardware import DeviceRequest
from evaluator.engines.local.host import open_host
from evaluator.report.progress import TerminalProgress
from evaluator.runner.execute import RunOptions, execute
from evaluator.store.folder import RunFolder


@dataclass(frozen=True)
class Run:
    """A finished run. `summary` is what `evaluator run --json` prints."""

    path: Path
    summary: dict[str, Any] = field(repr=False)

    @property
    def answers(self) -> pl.LazyFrame:
        return RunFolder(self.path).scan()


def run(
    contract: str | os.PathLike[str],
    *,
    overrides: Mapping[str, object] | None = None,
    out: str | os.PathLike[str] = "results",
    device: str = "auto",
    gpu_memory: float | None = None,
    fresh: bool = False,
    unseal: str | None = None,
    trust_scorer: bool = False,
    tensor_parallel: int = 1,
    replicas: int | None = None,
    ray_address: str | None = None,
) -> Run:
    """Carries a contract out. `overrides` is `--set`, as in `{"data.subset": 8}`; the rest are the flags."""
    values = {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in (overrides or {}).items()}
    request = DeviceRequest(device, gpu_memory, tensor_parallel, replicas, ray_address)
    options = RunOptions(values, Path(out), fresh, unseal, trust_scorer)
    with closing(open_host(request)) as host:
        [(*_, folder)] = execute([Path(contract)], options, LocalEngine(host), TerminalProgress())
    return Run(folder.path, summarise_run(folder))
