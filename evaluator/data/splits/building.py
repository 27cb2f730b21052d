"""`evaluator splits build`: from a recipe to manifests. docs/splits.md gives the reasons."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evaluator.data.leakage.fingerprints import find, fingerprint
from evaluator.data.leakage.similarity import Neighbour, Similarity
from evaluator.data.problems.problem import Problem, select
from evaluator.data.problems.problem_file import ProblemFile, read_problems
from evaluator.data.splits.manifest import EXCLUDED, Role, make_manifest, to_json
from evaluator.data.splits.recipe import Recipe, read_recipe
from evaluator.data.splits.sources import SourceFile, fetch
from evaluator.data.splits.strata import share_out
from evaluator.errors import InputError
from evaluator.util.files import require_writable, write_atomically
from evaluator.util.hashing import file_sha256

_FILES = ("train.json", "validation.json", "test.json", EXCLUDED)
_TRIED_FOR_EACH_PLACE = 4
_TRIED_AT_LEAST = 100


def build_splits(recipe_file: Path, folder: Path, *, replace: bool = False) -> dict[str, int]:
    """Writes the manifests and the excluded rows, and returns the number of rows in each."""
    require_writable(folder)
    recipe = read_recipe(recipe_file)
    pool_source, pool_file = _open(recipe.pool, recipe_file, folder)
    sealed_source, sealed_file = _open(recipe.sealed, recipe_file, folder) if recipe.sealed else (None, None)
    recipe = recipe.model_copy(update={"pool": pool_source, "sealed": sealed_source})
    _require_room(folder, recipe, [file.path for file in (pool_file, sealed_file) if file], replace)

    sealed = select(sealed_file.problems) if sealed_file else []
    train, validation, excluded = _divide(recipe, pool_file, sealed)
    splits: dict[Role, list[Problem]] = {"train": train, "validation": validation, "test": sealed}
    documents = {
        f"{role}.json": make_manifest(
            f"{recipe.name}-{role}" if recipe.name else role,
            role,
            sealed_source if sealed_source and role == "test" else pool_source,
            recipe.describe(),
            problems,
        )
        for role, problems in splits.items()
        if problems
    }
    documents[EXCLUDED] = {"format_version": 1, "recipe": recipe.describe(), "rows": excluded}
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        if name in documents:
            write_atomically(folder / name, to_json(documents[name]))
        else:
            (folder / name).unlink(missing_ok=True)
    counts: dict[str, int] = {role: len(problems) for role, problems in splits.items() if problems}
    return counts | {"excluded": len(excluded)}


def _open(source: SourceFile, recipe_file: Path, folder: Path) -> tuple[SourceFile, ProblemFile]:
    """Returns the source as a manifest in the folder will name it, and its rows."""
    path = fetch(source, recipe_file.parent)
    file = read_problems(path, source)
    file.problems = source.trimmed(file.problems)
    if file.bad_rows and source.bad_rows not in ("drop", "keep"):
        raise file.refusal(f'Fix them, or give that source bad_rows = "drop" in {recipe_file}')
    name = source.file if source.url else Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    facts = {"file": name, "sha256": source.sha256 or file_sha256(path), "has_parts": file.has_parts or None}
    return source.model_copy(update=facts), file


def _require_room(folder: Path, recipe: Recipe, sources: Sequence[Path], replace: bool) -> None:
    for path in filter(Path.exists, (folder / name for name in _FILES)):
        try:
            made_by = json.loads(path.read_bytes())["recipe"]
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            made_by = None
        if any(map(path.samefile, sources)):
            raise InputError(f"{path} is a source, and a manifest would take its name. Pass another --out.")
        if made_by != recipe.describe() and not replace:
            raise InputError(
                f"{path} was not made by this recipe from these sources. Pass another --out, or --replace."
            )


def _divide(
    recipe: Recipe, file: ProblemFile, sealed: Sequence[Problem]
) -> tuple[list[Problem], list[Problem], list[dict[str, Any]]]:
    reasons = {len(file.problems) + index: row.reason for index, row in enumerate(file.bad_rows)}
    pool = [*file.problems, *(row.problem for row in file.bad_rows)]
    problems = [*pool, *sealed]
    sealed_positions = range(len(pool), len(pool) + len(sealed))
    similarity = Similarity(problems, recipe.twins)

    nearest: dict[int, Neighbour] = {}
    for sealed_position, position, jaccard in similarity.twins(sealed_positions):
        if position < len(pool) and (position not in nearest or jaccard > nearest[position].similarity):
            nearest[position] = Neighbour(position, sealed_position, jaccard)
    reasons = {position: _reason(pair.similarity, recipe) for position, pair in nearest.items()} | reasons

    for position, index in find([fingerprint(each.text) for each in sealed], [each.text for each in pool]):
        if position not in reasons:
            reasons[position] = "contains_sealed"
            nearest[position] = similarity.nearest(position, [len(pool) + index])

    usable = set(range(len(pool))) - reasons.keys()
    held_out, their_twins = _hold_out(problems, usable, similarity, recipe)
    reasons |= dict.fromkeys(their_twins, "twin_of_validation")
    train = usable - held_out - their_twins
    if recipe.train_size is not None:
        if recipe.train_size > len(train):
            raise InputError(
                f"train_size is {recipe.train_size:,}, but {len(train):,} rows are left. Lower it."
            )
        shares = share_out(problems, sorted(train), recipe.strata, recipe.train_size, recipe.seed)
        train = {position for members, quota in shares for position in members[:quota]}

    excluded = []
    for position, reason in sorted(reasons.items()):
        pair = nearest.get(position) or (similarity.nearest(position, sealed_positions) if sealed else None)
        excluded.append(
            {
                "row_id": problems[position].row_id,
                "reason": reason,
                "nearest_sealed": pair and problems[pair.other].row_id,
                "similarity": pair and round(pair.similarity, 4),
            }
        )
    order: Mapping[object, int] = {problem.row_id: rank for rank, problem in enumerate(select(pool))}
    excluded.sort(key=lambda row: order[row["row_id"]])
    return select([pool[p] for p in train]), select([pool[p] for p in held_out]), excluded


def _reason(similarity: float, recipe: Recipe) -> str:
    if similarity == 1:
        return "equal_to_sealed"
    return (
        "similar_to_sealed" if similarity >= recipe.twins.similarity else "similar_to_sealed_with_same_answer"
    )


def _hold_out(
    problems: Sequence[Problem], usable: set[int], similarity: Similarity, recipe: Recipe
) -> tuple[set[int], set[int]]:
    """Returns the validation rows, and their twins, which train must lose. Rows with no twin are taken first."""
    if recipe.validation_size > len(usable):
        raise InputError(
            f"validation_size is {recipe.validation_size:,}, but only {len(usable):,} rows are usable. Lower it."
        )
    held_out: set[int] = set()
    twins: dict[int, set[int]] = {}
    for members, quota in share_out(
        problems, sorted(usable), recipe.strata, recipe.validation_size, recipe.seed
    ):
        tried: list[int] = []
        most = min(len(members), max(_TRIED_AT_LEAST, _TRIED_FOR_EACH_PLACE * quota))
        while len(tried) < most and (lacking := quota - sum(p not in twins for p in tried)) > 0:
            more = members[len(tried) : most][: lacking + len(tried) // 4]
            for position, other, _ in similarity.twins(more):
                if other in usable:
                    twins.setdefault(position, set()).add(other)
            tried += more
        chosen = [position for position in tried if position not in twins][:quota]
        held_out.update(chosen)
        for allows_copies in (False, True):  # Validation has two of a kind only if there is nothing else.
            for position in tried:
                if (
                    len(chosen) < quota
                    and position not in held_out
                    and (allows_copies or not twins[position] & held_out)
                ):
                    chosen.append(position)
                    held_out.add(position)
    return held_out, {other for position in held_out for other in twins.get(position, ())} - held_out
