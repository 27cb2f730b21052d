"""The page and the figure that a command writes beside its result."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evaluator.analysis.comparing.comparison import Comparisons
from evaluator.analysis.comparing.pairing import Pair
from evaluator.analysis.comparing.table import Table
from evaluator.analysis.report import Report
from evaluator.analysis.stored_run import StoredRun
from evaluator.errors import InputError
from evaluator.util.files import atomic_path, require_writable

if TYPE_CHECKING:
    from evaluator.report.charts import Drawing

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
                    other = (
                        " For a picture, use --chart."
                        if Path(name).suffix.lower() in _ENDINGS["chart"]
                        else ""
                    )
                    raise InputError(
                        f"--{key} {name}: give a file's name that ends in {' or '.join(endings)}.{other}"
                    )
                require_writable(Path(name).parent)

    # matplotlib is slow to import, so the pages and the figures wait until a file is wanted.

    def write_report(self, run: StoredRun, report: Report) -> None:
        if self.html is not None:
            from evaluator.report.web.page import report_page

            _save(self.html, report_page(run, report).encode())
        if self.chart is not None:
            from evaluator.report.charts import report_figure

            _draw(self.chart, report_figure(report))

    def write_comparison(self, pairs: Sequence[Pair], result: Comparisons) -> None:
        if self.html is not None:
            from evaluator.report.web.page import comparison_page

            _save(self.html, comparison_page(pairs, result).encode())
        if self.chart is not None:
            from evaluator.report.charts import comparison_figure

            _draw(self.chart, comparison_figure(result))

    def write_table(self, table: Table) -> None:
        if self.html is not None:
            from evaluator.report.web.page import table_page

            _save(self.html, table_page(table).encode())
        if self.chart is not None:
            from evaluator.report.charts import table_figure

            _draw(self.chart, table_figure(table))


def _draw(file: PathLike, drawing: "Drawing | None") -> None:
    if drawing is None:
        log.warning("%s is not written: no run is complete, so there is nothing to draw.", file)
    else:
        _save(file, drawing.as_bytes(Path(file).suffix.lower()[1:]))


def _save(file: PathLike, content: bytes) -> None:
    path = Path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
    log.info("Wrote %s", path)
