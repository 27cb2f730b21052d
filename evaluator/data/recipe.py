"""How the train, validation and test splits are made. docs/splits.md gives the reasons."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evaluator.data.manifest import Role, make_manifest, to_json
from evaluator.data.problem_file import read_problems
from evaluator.data.problems import Problem, select
from evaluator.data.similarity import GRAM, Similarity, TwinRule
from evaluator.data.sources import Source, fetch
from evaluator.errors import InputError
from evaluator.files import require_writable, write_atomically
from evaluator.hashing import text_sha256

Cell = tuple[str, int]


@dataclass(frozen=True)
class Recipe:
    pool: Source
    sealed: Source
    validation_size: int
    seed: int
    twins: TwinRule


_GITHUB = "https://raw.githubusercontent.com"
MATH = Recipe(
    pool=Source(
        file="math_pool.json",
        url=f"{_GITHUB}/rasbt/math_full_minus_math500/1636438eae81f1a7179de613f1c4aa52782b3a18"
        "/math_full_minus_math500.json",
        sha256="25677d1623060e59c23dde70ec570fe9f3f1cc9bdead787e1fa592018fb54a94",
    ),
    sealed=Source(
        file="math500.json",
        url=f"{_GITHUB}/rasbt/reasoning-from-scratch/f79c9cd0ae7d824aa4e9a9bc2ca4a85167f81958"
        "/ch03/01_main-chapter-code/math500_test.json",
        sha256="a9eccff7e25ecaf3952614e5b92fe081b4f0549c68ae6a387b96e131df9ddf41",
    ),
    validation_size=1000,
    seed=42,
    twins=TwinRule(similarity=0.8, similarity_with_same_answer=0.5),
)


def build_splits(recipe: Recipe, folder: Path) -> dict[str, int]:
    """Writes the three manifests and `excluded.json`, and returns the number of rows in each."""
    require_writable(folder)
    pool = select(read_problems(fetch(recipe.pool), keep_unanswered=True))
    sealed = select(read_problems(fetch(recipe.sealed)))
    everything = [*pool, *sealed]
    similarity = Similarity(everything, recipe.twins)

    kept, excluded = [], []
    for position, near in enumerate(similarity.nearest(range(len(pool)), range(len(pool), len(everything)))):
        if pool[position].reference and not near.is_twin:
            kept.append(position)
            continue
        excluded.append(
            {
                "row_id": pool[position].row_id,
                "reason": _reason(pool[position], near.similarity, recipe.twins),
                "nearest_sealed": everything[near.position].row_id,
                "similarity": round(near.similarity, 4),
            }
        )

    usable = [pool[position] for position in kept]
    has_twin = {
        p.row_id for p, near in zip(usable, similarity.nearest(kept, kept), strict=True) if near.is_twin
    }
    held_out = _hold_out(usable, has_twin, recipe)
    splits: dict[Role, tuple[Source, list[Problem]]] = {
        "train": (recipe.pool, [problem for problem in usable if problem.row_id not in held_out]),
        "validation": (recipe.pool, [problem for problem in usable if problem.row_id in held_out]),
        "test": (recipe.sealed, sealed),
    }

    described = _describe(recipe)
    folder.mkdir(parents=True, exist_ok=True)
    for role, (source, problems) in splits.items():
        manifest = make_manifest(role, source, described, problems)
        write_atomically(folder / f"{role}.json", to_json(manifest.model_dump()))
    write_atomically(
        folder / "excluded.json", to_json({"format_version": 1, "recipe": described, "rows": excluded})
    )
    counts: dict[str, int] = {role: len(problems) for role, (_, problems) in splits.items()}
    return counts | {"excluded": len(excluded)}


def _reason(problem: Problem, similarity: float, rule: TwinRule) -> str:
    if not problem.reference:
        return "no_answer"
    if similarity == 1:
        return "equal_to_sealed"
    return "similar_to_sealed" if similarity >= rule.similarity else "similar_to_sealed_with_same_answer"


def _hold_out(problems: Sequence[Problem], has_twin: set[str], recipe: Recipe) -> set[str]:
    """A row with a twin stays in train with it, so no pair straddles the two splits."""
    cells: dict[Cell, list[Problem]] = defaultdict(list)
    for problem in problems:
        cells[problem.subject or "", problem.level or 0].append(problem)
    held_out: set[str] = set()
    for cell, quota in _quotas(
        {cell: len(rows) for cell, rows in cells.items()}, recipe.validation_size
    ).items():
        candidates = [problem for problem in cells[cell] if problem.row_id not in has_twin]
        if len(candidates) < quota:
            raise InputError(
                f"subject and level {cell} has too few rows without a twin. Hold out fewer rows."
            )
        # Salted, so that this order is unrelated to the one in which `data.subset` chooses.
        candidates.sort(key=lambda problem: text_sha256(f"{recipe.seed}:{problem.sha256}"))
        held_out.update(problem.row_id for problem in candidates[:quota])
    return held_out


def _quotas(sizes: Mapping[Cell, int], total: int) -> dict[Cell, int]:
    """Largest remainders: each cell gets its share, rounded up or down."""
    population = sum(sizes.values())
    quotas = {cell: size * total // population for cell, size in sizes.items()}
    by_remainder = sorted(sizes, key=lambda cell: (-(sizes[cell] * total % population), cell))
    for cell in by_remainder[: total - sum(quotas.values())]:
        quotas[cell] += 1
    return quotas


def _describe(recipe: Recipe) -> dict[str, Any]:
    return {
        "pool_sha256": recipe.pool.sha256,
        "sealed_sha256": recipe.sealed.sha256,
        "validation_size": recipe.validation_size,
        "strata": ["subject", "level"],
        "seed": recipe.seed,
        "twins": {"measure": f"character_{GRAM}gram_jaccard", **asdict(recipe.twins)},
    }
