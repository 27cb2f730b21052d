"""Whole-process time of `evaluator report`, and how fast its page opens in Chromium.

python -m benchmarks.analysis

The runs come from the harness benchmark's instant engine. The largest repeats the smallest's rows.
"""

import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import sync_playwright

from benchmarks.harness import RUN, measure, write_inputs
from evaluator.util.hashing import file_sha256


def report(run: Path, *flags: object) -> tuple[float, float]:
    started = perf_counter()
    command = [sys.executable, "-m", "evaluator", "report", str(run), *map(str, flags)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return perf_counter() - started, usage.ru_maxrss / 1024


def enlarge(run: Path, target: Path, times: int) -> None:
    table = pq.read_table(run / "answers.parquet")
    shutil.copytree(run, target)
    with pq.ParquetWriter(target / "answers.parquet", table.schema, compression="zstd") as file:
        for copy in range(times):
            ids = pa.array([f"{copy}-{row}" for row in range(len(table))])
            file.write_table(
                table.set_column(table.schema.get_field_index("row_id"), table.field("row_id"), ids)
            )
    record = json.loads((run / "run.json").read_text())
    record |= {"problems": times * len(table), "answers_sha256": file_sha256(target / "answers.parquet")}
    (target / "run.json").write_text(json.dumps(record))


def browse(page_file: Path) -> str:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = perf_counter()
        page.goto(page_file.as_uri())
        page.wait_for_selector("details")
        opened = perf_counter()
        page.fill("#search", "triangle")
        return f"opens in {opened - started:.2f} s, searches in {perf_counter() - opened:.2f} s"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool(1) as pool:
        runs = {}
        for rows in (1000, 11_000):
            folder = Path(scratch) / str(rows)
            folder.mkdir()
            pool.apply(write_inputs, (folder, rows))
            pool.apply(measure, (folder, RUN))
            [runs[rows]] = (folder / "results").iterdir()
        runs[1_000_000] = Path(scratch) / "million"
        pool.apply(enlarge, (runs[1000], runs[1_000_000], 1000))
        for rows in (1000, 1_000_000):
            seconds, megabytes = zip(*(report(runs[rows], "--by", "both") for _ in range(3)), strict=True)
            print(f"report on {rows:,} rows: {statistics.median(seconds):.2f} s, {max(megabytes):.0f} MB")
        for rows in (1000, 11_000):
            page = Path(scratch) / "page.html"
            written, _ = report(runs[rows], "--html", page)
            print(
                f"page of {rows:,} problems: {page.stat().st_size / 1e6:.0f} MB in {written:.0f} s, {browse(page)}"
            )


if __name__ == "__main__":
    main()
