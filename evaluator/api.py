"""Running a contract from Python."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.analysis.summary import summarise_run
from evaluator.engines.hardware import DeviceRequest
from evaluator.engines.host import EngineHost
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
) -> Run:
    """Carries a contract out. `overrides` is `--set`, as in `{"data.subset": 8}`."""
    values = {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in (overrides or {}).items()}
    options = RunOptions(values, Path(out), DeviceRequest(device, gpu_memory), fresh)
    with closing(EngineHost()) as host:
        [(_, folder)] = execute([Path(contract)], options, host, TerminalProgress())
    return Run(folder.path, summarise_run(folder))
