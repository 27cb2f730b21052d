"""Running contracts from Python."""

import html
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import polars as pl

from evaluator.analysis.json_form import as_json
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import summarise
from evaluator.api.extending import extend
from evaluator.api.files import Files
from evaluator.api.racing import race
from evaluator.api.reports import shown
from evaluator.api.running import carry_out, opened
from evaluator.contract.document import only_cell
from evaluator.contract.files import contract_file
from evaluator.contract.overrides import plain_overrides
from evaluator.engines.endpoint.client import ServerRequest
from evaluator.engines.engines import Engines
from evaluator.engines.local.host import Host
from evaluator.engines.local.open_host import open_host
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.errors import InputError
from evaluator.report.comparison_blocks import comparison_blocks
from evaluator.report.document import printable
from evaluator.report.summary import summary_text
from evaluator.runner.options import RunOptions
from evaluator.store.folder import RunFolder
from evaluator.store.results import load_results


@dataclass(frozen=True)
class Run:
    """A finished run. `summary` is what `evaluator run --json` prints, and `reused` whether it was stored already."""

    path: Path
    summary: dict[str, Any] = field(repr=False)
    reused: bool = False

    @property
    def answers(self) -> pl.LazyFrame:
        return load_results(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        run = StoredRun.open(RunFolder(self.path), self.summary["checkpoint_step"])
        return f"<pre>{html.escape(printable(summary_text(summarise(run))))}</pre>"


class Session:
    """Keeps its engine between runs, until `close` or the end of its `with` block. The arguments are the flags."""

    def __init__(
        self,
        out: str | os.PathLike[str] = "results",
        *,
        device: str = "auto",
        gpu_memory: float | None = None,
        tensor_parallel: int = 1,
        replicas: int | None = None,
        ray_address: str | None = None,
        base_url: str | None = None,
        concurrency: int = ServerRequest.concurrency,
    ) -> None:
        self._out = Path(out)
        self._lock = threading.Lock()
        server = ServerRequest(base_url, concurrency)
        self._engine = Engines(
            open_host(DeviceRequest(device, gpu_memory, tensor_parallel, replicas, ray_address)), server
        )
        self._close = weakref.finalize(self, _close_in, os.getpid(), self._engine.host)

    def run(
        self,
        contract: str | os.PathLike[str],
        *,
        overrides: Mapping[str, object] | None = None,
        fresh: bool = False,
        reuse: bool = False,
        unseal: str | None = None,
        trust_scorer: bool = False,
        checkpoint_step: int | None = None,
        checkpoints: str | os.PathLike[str] | None = None,
        chart: str | os.PathLike[str] | None = None,
    ) -> Any:
        """Carries a contract out, with the outputs that a new engine would give, and returns its `Run`.

        With `checkpoints`, the contract may be a sweep, and the result is a list with a `Run` for each step.
        """
        options = RunOptions(
            overrides=plain_overrides(overrides),
            out=self._out,
            fresh=fresh,
            reuse=reuse,
            unseal=unseal,
            trust_scorer=trust_scorer,
            checkpoints=None if checkpoints is None else Path(checkpoints),
            checkpoint_step=checkpoint_step,
        )
        path = contract_file(contract)
        if checkpoints is not None:
            return self._carry_out(path, options, chart)
        only_cell(path)
        return self._carry_out(path, options, chart)[0]

    def sweep(
        self,
        contract: str | os.PathLike[str],
        *,
        overrides: Mapping[str, object] | None = None,
        fresh: bool = False,
        reuse: bool = False,
        unseal: str | None = None,
        trust_scorer: bool = False,
        checkpoints: str | os.PathLike[str] | None = None,
        chart: str | os.PathLike[str] | None = None,
    ) -> list[Run]:
        """Runs each cell of a sweep that has no run yet. If any fails, it raises once the others are done."""
        options = RunOptions(
            overrides=plain_overrides(overrides),
            out=self._out,
            fresh=fresh,
            reuse=reuse,
            unseal=unseal,
            trust_scorer=trust_scorer,
            checkpoints=None if checkpoints is None else Path(checkpoints),
        )
        return self._carry_out(contract_file(contract), options, chart)

    def extend(
        self,
        run: str | os.PathLike[str],
        *,
        overrides: Mapping[str, object] | None = None,
        fresh: bool = False,
        reuse: bool = False,
        unseal: str | None = None,
        trust_scorer: bool = False,
    ) -> Run:
        """Makes a run with more problems, samples or tokens out of a stored one, and generates only the rest."""
        options = RunOptions(
            overrides=plain_overrides(overrides),
            out=self._out,
            fresh=fresh,
            reuse=reuse,
            unseal=unseal,
            trust_scorer=trust_scorer,
        )
        with self._using() as engine:
            done = extend(os.fspath(run), options, engine)
        return Run(done.folder.path, as_json(summarise(opened(done))))

    def race(
        self,
        baseline: str | os.PathLike[str],
        *contracts: str | os.PathLike[str],
        overrides: Mapping[str, object] | None = None,
        checkpoints: str | os.PathLike[str] | None = None,
        fresh: bool = False,
        reuse: bool = False,
        unseal: str | None = None,
        trust_scorer: bool = False,
        chart: str | os.PathLike[str] | None = None,
    ) -> dict[str, Any]:
        """Runs contracts against the first until each verdict is known. Returns what `race --json` prints."""
        options = RunOptions(
            overrides=plain_overrides(overrides),
            out=self._out,
            fresh=fresh,
            reuse=reuse,
            unseal=unseal,
            trust_scorer=trust_scorer,
            checkpoints=None if checkpoints is None else Path(checkpoints),
        )
        files = Files(chart=chart)
        with self._using() as engine:
            result = race(list(map(contract_file, (baseline, *contracts))), options, engine)
        files.write_comparison((), result)
        return shown(as_json(result), comparison_blocks(result))

    @contextmanager
    def _using(self) -> Iterator[Engines]:
        with self._lock:
            if not self._close.alive:
                raise InputError("this Session is closed. Open a new one.")
            yield self._engine

    def _carry_out(self, path: Path, options: RunOptions, chart: str | os.PathLike[str] | None) -> list[Run]:
        if Files(chart=chart).chart and not options.checkpoints:
            raise InputError(
                "chart draws the steps of checkpoints. For other runs, use table_runs(chart=...)."
            )
        with self._using() as engine:
            outcome = carry_out([path], options, engine)
        if outcome.failure:
            raise outcome.failure
        summaries = outcome.show_steps(chart).steps if options.checkpoints else outcome.summaries()
        return [
            Run(done.folder.path, as_json(summary), done.reused)
            for done, summary in zip(outcome.done, summaries, strict=True)
        ]

    def close(self) -> None:
        """Ends the engine, and returns when its memory is free."""
        with self._lock:
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _close_in(owner: int, host: Host) -> None:
    if os.getpid() == owner:  # A fork, such as a data loader's, must leave its parent's engine alone.
        host.close()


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
    reuse: bool = False,
    base_url: str | None = None,
    concurrency: int = ServerRequest.concurrency,
    checkpoint_step: int | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    chart: str | os.PathLike[str] | None = None,
) -> Any:
    """Carries a contract out. `overrides` is `--set`, as in `{"data.subset": 8}`; the rest are the flags.

    It returns a `Run`, or with `checkpoints` a list of them.
    """
    with Session(
        out,
        device=device,
        gpu_memory=gpu_memory,
        tensor_parallel=tensor_parallel,
        replicas=replicas,
        ray_address=ray_address,
        base_url=base_url,
        concurrency=concurrency,
    ) as session:
        return session.run(
            contract,
            overrides=overrides,
            fresh=fresh,
            reuse=reuse,
            unseal=unseal,
            trust_scorer=trust_scorer,
            checkpoint_step=checkpoint_step,
            checkpoints=checkpoints,
            chart=chart,
        )
