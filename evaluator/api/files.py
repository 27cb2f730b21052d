"""The page and the figure that a command writes beside its result."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from evaluator.analysis.comparing.comparison import Comparisons
from evaluator.analysis.comparing.pairing import RunPair
from evaluator.analysis.comparing.steps import Step, curves_in, steps_in
from evaluator.analysis.comparing.table import Table
from evaluator.analysis.report import Report
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import InputError
from evaluator.util.files import atomic_path, require_writable

PathLike = str | os.PathLike[str]

_ENDINGS = {"html": (".html", ".htm"), "chart": (".svg", ".png", ".pdf")}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Files:
    """It refuses a bad name at once, before any work is done."""

    html: PathLike | None = None
    chart: PathLike | None = None

    def __post_init__(self) -> None:
        for key, endings in _ENDINGS.items():
            if (name := getattr(self, key)) is not None:
                if Path(name).suffix.lower() not in endings or Path(name).is_dir():
                    other = " For a picture, use --chart." * (Path(name).suffix.lower() in _ENDINGS["chart"])
                    raise InputError(
                        f"--{key} {name}: give a file's name that ends in {' or '.join(endings)}.{other}"
                    )
                require_writable(Path(name).parent)

    def write_report(self, run: StoredRun, report: Report) -> None:
        self._write(
            lambda pages: pages.report_page(run, report), lambda figures: figures.report_figure(report)
        )

    def write_comparison(self, pairs: Sequence[RunPair], result: Comparisons) -> None:
        self._write(
            lambda pages: pages.comparison_page(pairs, result),
            lambda figures: figures.comparison_figure(result),
        )

    def write_table(self, table: Table) -> None:
        if (self.html or self.chart) and (series := steps_in(table)):
            self.write_steps(series)
        else:
            curves = curves_in(table) if self.chart else None
            self._write(
                lambda pages: pages.table_page(table),
                lambda figures: figures.steps_figure(curves) if curves else figures.table_figure(table),
            )

    def write_steps(self, series: Mapping[str, Sequence[Step]]) -> None:
        self._write(lambda pages: pages.steps_page(series), lambda figures: figures.steps_figure(series))

    def _write(self, page: Callable[[ModuleType], str], figure: Callable[[ModuleType], Any]) -> None:
        """matplotlib is slow to import, so these modules wait until a file is wanted."""
        if self.html is not None:
            _save(Path(self.html), page(import_module("evaluator.report.web.page")).encode())
        if self.chart is not None:
            path = Path(self.chart)
            _save(path, figure(import_module("evaluator.report.figures")).as_bytes(path.suffix.lower()[1:]))


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
    log.info("Wrote %s", path)
