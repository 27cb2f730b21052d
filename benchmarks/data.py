"""How fast problem files load, and how the time of `splits build` grows.

python -m benchmarks.data

Larger pools are MATH's problems again with other numbers, so most rows have near-duplicates.
"""

import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter

import polars as pl
from openpyxl import Workbook

from benchmarks.harness import math_pool
from benchmarks.peers.install import ROOT
from evaluator.runner.plan import make_plan


def enlarged_pool(rows: int) -> pl.DataFrame:
    chance, pool = random.Random(0), math_pool()
    made = []
    for number, row in enumerate(islice(cycle(pool), rows)):
        text = row["problem"]
        if number >= len(pool):
            text = re.sub(r"[0-9]+", lambda _: str(chance.randrange(1000)), text)
        made.append({"id": number, "problem": text, **{key: row[key] for key in ("answer", "type", "level")}})
    return pl.DataFrame(made)


def time_loading(folder: Path) -> None:
    pool = enlarged_pool(100_000)
    pool.write_ndjson(folder / "p.jsonl")
    pool.write_csv(folder / "p.csv")
    pool.write_parquet(folder / "p.parquet")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (pool.columns, *pool.rows()):
        sheet.append(row)
    book.save(folder / "p.xlsx")
    for path in sorted(folder.glob("p.*")):
        times = []
        for _ in range(3):
            started = perf_counter()
            make_plan(ROOT / "contracts/baseline.toml", {"data.file": str(path)})
            times.append(perf_counter() - started)
        print(f"100,000 problems from {path.suffix}: {statistics.median(times):.1f} s")


def time_building(folder: Path, rows: int, validation_size: int) -> float:
    enlarged_pool(rows).write_ndjson(folder / "pool.jsonl")
    recipe = (ROOT / "splits/recipe.toml").read_text().replace("= 1000", f"= {validation_size}")
    (folder / "recipe.toml").write_text(
        re.sub(r"\[pool\].*?\n\n", '[pool]\nfile = "pool.jsonl"\n', recipe, flags=re.S)
    )
    command = [
        sys.executable,
        "-m",
        "evaluator",
        "splits",
        "build",
        "--replace",
        "--json",
        "--recipe",
        "recipe.toml",
    ]
    started = perf_counter()
    counts = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
    seconds = perf_counter() - started
    print(f"splits of {rows:,} rows: {seconds:.1f} s, {counts}")
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        time_loading(Path(scratch))
        small = time_building(Path(scratch), 12_000, 1000)
        for size in (1000, 10_000):
            print(f"  {time_building(Path(scratch), 120_000, size) / small:.1f} times as long")


if __name__ == "__main__":
    main()
