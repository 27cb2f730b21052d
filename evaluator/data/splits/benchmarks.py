"""The shipped benchmarks: their catalogue, and the manifests that pin their rows."""

from functools import cache
from pathlib import Path
from typing import Any

from evaluator.contract.benchmark_rules import catalogue_keys
from evaluator.contract.keys import validate
from evaluator.data.problems.problem import select
from evaluator.data.problems.problem_file import read_problems
from evaluator.data.splits.manifest import Manifest, make_manifest, read_manifest
from evaluator.data.splits.sources import SourceFile, fetch
from evaluator.errors import InputError, listed, nearest
from evaluator.util.section import Section
from evaluator.util.shipped import SHIPPED_SPLITS

_FOLDER = SHIPPED_SPLITS / "benchmarks"


class Benchmark(Section):
    """An entry of the catalogue.

    It has a `source`, from which its manifest is built, or is the `split` of a recipe.
    """

    title: str
    licence: str
    protocol: str
    source: SourceFile | None = None
    split: str | None = None
    scoring: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it.
    scoring_reason: str = ""


@cache
def catalogue() -> dict[str, Benchmark]:
    return {name: validate(Benchmark, keys, "catalogue.toml") for name, keys in catalogue_keys().items()}


def manifest_file(name: str) -> Path:
    if name not in catalogue():
        guess = nearest(name, catalogue())
        remedy = f"Did you mean {guess}?" if guess else f"They are: {', '.join(catalogue())}."
        raise InputError(f"there is no benchmark {name!r}. {remedy}")
    split = catalogue()[name].split
    return SHIPPED_SPLITS / split if split else _FOLDER / f"{name}.json"


def benchmark_manifest(name: str) -> Manifest:
    return read_manifest(manifest_file(name)).model_copy(update={"name": name})


def build_manifest(name: str, source: SourceFile) -> dict[str, Any]:
    """Builds a benchmark's manifest. A damaged row stays in, as it does in published scores, and is listed."""
    file = read_problems(fetch(source), source)
    problems = select(source.trimmed([*file.problems, *(row.problem for row in file.bad_rows)]))
    described = source.model_copy(update={"has_parts": True})
    return make_manifest(name, "validation", described, {}, problems) | {
        "damaged": [row.describe() for row in file.bad_rows]
    }


def benchmark_notes(name: str, row_ids: set[str]) -> list[str]:
    """Returns what a user should know before trusting a score on these rows."""
    notes = []
    damaged = [row for row in benchmark_manifest(name).damaged or () if row["row_id"] in row_ids]
    for reason, said in (
        ("no_answer", "no answer, and count as wrong"),
        ("damaged", "a lost backslash, and are kept"),
    ):
        if rows := [row["row_id"] for row in damaged if row["reason"] == reason]:
            notes.append(f"{name}: in its source, rows {listed(rows, most=3)} have {said}.")
    return notes


def describe_benchmarks() -> list[dict[str, Any]]:
    described = []
    for name, benchmark in catalogue().items():
        manifest = benchmark_manifest(name)
        described.append(
            {"name": name, "problems": len(manifest.row_ids), "sealed": manifest.is_sealed}
            | {"source": manifest.source.url, "sha256": manifest.source.sha256}
            | benchmark.model_dump(exclude={"source", "split"})
            | {"damaged_rows": manifest.damaged or []}
        )
    return described
