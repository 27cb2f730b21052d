"""A folder of manifests, and `evaluator splits check` on it."""

import json
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, get_args

from evaluator.data.leakage.fingerprints import fingerprint
from evaluator.data.leakage.similarity import Similarity, TwinRule
from evaluator.data.problems.problem import Problem
from evaluator.data.splits.manifest import (
    EXCLUDED,
    AlteredManifest,
    Manifest,
    Role,
    read_manifest,
    rows_of,
    source_rows,
)
from evaluator.data.splits.strata import cell_of
from evaluator.errors import InputError, listed


@dataclass(frozen=True)
class Split:
    manifest: Manifest
    problems: list[Problem]
    source: list[Problem]

    @property
    def twin_rule(self) -> TwinRule:
        stored = self.manifest.recipe.get("twins", {})
        return TwinRule(**{key: stored[key] for key in TwinRule.model_fields if key in stored})


def manifest_files(folder: Path) -> list[Path]:
    if files := [path for role in get_args(Role) if (path := folder / f"{role}.json").exists()]:
        return files
    raise InputError(f"{folder} has no train.json, validation.json or test.json. Correct --splits.")


def open_split(path: Path) -> Split:
    manifest = read_manifest(path)
    source = source_rows(manifest, path)
    return Split(manifest, rows_of(manifest, path, source), source)


def missing_seal(manifest: Manifest, folder: Path) -> str | None:
    if manifest.recipe.get("sealed_sha256") and not (folder / "test.json").exists():
        return f"{folder / 'test.json'} is missing, so nothing is sealed. Build the splits again."
    return None


def check_manifests(folder: Path) -> dict[str, Any]:
    splits: dict[str, Split] = {}
    faults: dict[str, list[str]] = {"hashes": [], "disjointness": [], "strata": []}
    for path in manifest_files(folder):
        try:
            split = splits[path.stem] = open_split(path)
        except AlteredManifest as error:
            faults["hashes"].append(str(error))
            continue
        hashes = None if path.stem == "train" else [fingerprint(problem.text) for problem in split.problems]
        manifest = split.manifest
        if (manifest.role, manifest.sealed, manifest.fingerprints) != (
            path.stem,
            path.stem == "test",
            hashes,
        ):
            faults["hashes"].append(f"{path} has been altered: its role, seal or fingerprints are wrong.")
        if manifest.recipe != next(iter(splits.values())).manifest.recipe:
            faults["hashes"].append(f"{path} was made by another recipe than the manifests beside it.")
    if "validation" in splits:
        if missing := missing_seal(splits["validation"].manifest, folder):
            faults["hashes"].append(missing)
        faults["strata"] = _strata_faults(splits["validation"], folder / EXCLUDED)
    if splits:
        faults["disjointness"] = _shared_problems(splits)
    return {
        "splits": str(folder),
        "rows": {role: len(split.problems) for role, split in splits.items()},
        "passed": not any(faults.values()),
        "faults": faults,
    }


def _shared_problems(splits: dict[str, Split]) -> list[str]:
    problems = [problem for split in splits.values() for problem in split.problems]
    roles = [role for role, split in splits.items() for _ in split.problems]
    similarity = Similarity(problems, next(iter(splits.values())).twin_rule)
    first_split_size = roles.count(roles[0])
    crossing: dict[tuple[str, str], list[str]] = {pair: [] for pair in combinations(splits, 2)}
    for later, earlier, _ in similarity.twins(range(first_split_size, len(problems))):
        if (pair := (roles[earlier], roles[later])) in crossing:
            crossing[pair].append(f"{problems[earlier].row_id} and {problems[later].row_id}")
    return [
        f"{first} and {second} share problems or twins: {listed(rows, '; ')}."
        for (first, second), rows in crossing.items()
        if rows
    ]


def _strata_faults(validation: Split, excluded_file: Path) -> list[str]:
    try:
        excluded = json.loads(excluded_file.read_bytes())["rows"]
        unusable = {row["row_id"] for row in excluded if "sealed" in row["reason"]}
    except (OSError, ValueError, KeyError, TypeError):
        return [f"{excluded_file} is missing or damaged, so the strata cannot be checked."]
    strata, size = (validation.manifest.recipe.get(key) for key in ("strata", "validation_size"))
    if size != len(validation.problems):
        return [f"validation has {len(validation.problems):,} rows, and its recipe says {size}."]
    usable = Counter(cell_of(p, strata or ()) for p in validation.source if p.row_id not in unusable)
    chosen = Counter(cell_of(problem, strata or ()) for problem in validation.problems)
    shares = {cell: len(validation.problems) * count / usable.total() for cell, count in usable.items()}
    return [
        f"validation has {chosen[cell]} rows of {cell}, whose share is {share:.1f}."
        for cell, share in shares.items()
        if abs(chosen[cell] - share) >= 1
    ]
