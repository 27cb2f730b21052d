"""Scoring outputs that exist already, from Python."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from evaluator.analysis.json_form import as_json
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import summarise
from evaluator.api import rescoring
from evaluator.api.files import PathLike
from evaluator.api.session import Run
from evaluator.contract.overrides import plain_overrides
from evaluator.data.formats.reading import RowFile
from evaluator.engines.endpoint.client import ServerRequest
from evaluator.engines.engines import Engines
from evaluator.engines.local.open_host import open_host
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.errors import InputError, listed
from evaluator.importers.importing import import_outputs
from evaluator.store.index import RunIndex


def score(
    rows: PathLike | Iterable[Mapping[str, Any]] | Any,
    *,
    name: str | None = None,
    output_field: str | None = None,
    reference_field: str | None = None,
    score_field: str | None = None,
    problems: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    out: PathLike = "results",
) -> Run:
    """Scores a file, a list of dicts or a DataFrame of outputs, as a new run. The arguments are the flags."""
    file = (
        RowFile(Path(rows)) if isinstance(rows, str | os.PathLike) else RowFile(Path("rows"), _as_lines(rows))
    )
    flags = {"reference": reference_field, "output": output_field, "score": score_field}
    keys = {**plain_overrides(overrides), **({} if name is None else {"name": name})}
    folders = import_outputs([file], flags, None if problems is None else Path(problems), keys, Path(out))
    summaries = [summarise(StoredRun.open(folder)) for folder in folders]
    if len(summaries) > 1:
        raise InputError(
            f"the rows have several models or steps, and are stored as {listed([each.name for each in summaries])}. "
            "Give those names to table_runs, or score the rows of one."
        )
    return Run(folders[0].path, as_json(summaries[0]))


def rescore(
    run: PathLike,
    *,
    overrides: Mapping[str, object] | None = None,
    verdicts: PathLike | None = None,
    out: PathLike | None = None,
    trust_scorer: bool = False,
    device: str = "auto",
) -> Run:
    """Scores a run's outputs again, or selects among them anew, as a new run. A `Run`'s is stored beside it."""
    folder = Path(out or (run.path.parent if isinstance(run, Run) else "results"))
    rescored = rescoring.rescore(
        RunIndex(folder).find(os.fspath(run)),
        plain_overrides(overrides),
        folder,
        lambda: closing(Engines(open_host(DeviceRequest(device)), ServerRequest())),
        verdicts_file=None if verdicts is None else Path(verdicts),
        trust_scorer=trust_scorer,
    )
    document = as_json(rescored)
    return Run(Path(document["run"]), document)


def _as_lines(rows: Any) -> str:
    """Takes the frames of polars, pandas and Arrow, and anything else that yields dicts."""
    if isinstance(rows, pl.LazyFrame | pl.DataFrame):
        rows = rows.lazy().collect().to_dicts()
    elif hasattr(rows, "columns"):
        rows = rows.to_pylist() if hasattr(rows, "to_pylist") else rows.to_dict("records")
    rows = list(rows) if isinstance(rows, Iterable) else [None]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError(
            'score takes a file, a DataFrame, or a list of dicts such as {"output": ..., "answer": ...}.'
        )
    return "\n".join(json.dumps(dict(row), default=_plain) for row in rows)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
