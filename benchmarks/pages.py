"""The share of real problems that typeset whole, and how soon the page of a very long run opens.

python -m benchmarks.pages
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from playwright.sync_api import sync_playwright

from benchmarks.harness import math_pool
from benchmarks.large_runs import RUNS, write_run
from evaluator.data.splits.benchmarks import benchmark_manifest, catalogue, manifest_file
from evaluator.data.splits.manifest import load_split

# Returns the formulas of each text that are left as their source.
_LEFT = "all => all.map(text => typeset(text).filter(p => p.className === 'source').map(p => p.textContent))"


def main() -> None:
    sets = {"the MATH pool": [row["problem"] for row in math_pool()]}
    for name in catalogue():
        sets[name] = [problem.text for problem in load_split(benchmark_manifest(name), manifest_file(name))]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "page.html")
        write_run(Path(folder, "results"), "long", *RUNS["long"])
        started = perf_counter()
        command = [sys.executable, "-m", "evaluator", "report", "long", "--html", str(file)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        written = perf_counter() - started
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = perf_counter()
        page.goto(file.as_uri())
        page.wait_for_selector("details")
        opened, size = perf_counter() - started, file.stat().st_size / 1e6
        print(f"{RUNS['long']}: {size:.0f} MB, written in {written:.0f} s, opens in {opened:.2f} s")
        for name, texts in sets.items():
            whole = sum(not left for left in page.evaluate(_LEFT, texts))
            print(f"{name}: {whole:,} of {len(texts):,} typeset whole ({whole / len(texts):.2%})")


if __name__ == "__main__":
    main()
