"""Choosing rows so that each stratum gets its share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from evaluator.data.problems.problem import Problem
from evaluator.util.hashing import text_sha256

Stratum = tuple[str | int, ...]


def cell_of(problem: Problem, strata: Sequence[str]) -> Stratum:
    return tuple(problem.subject or "" if name == "subject" else problem.level or 0 for name in strata)


def shuffled(problems: Sequence[Problem], positions: Iterable[int], seed: int) -> list[int]:
    """Returns the positions ordered by a salted hash, unrelated to the order in which `data.subset` chooses."""
    return sorted(positions, key=lambda position: text_sha256(f"{seed}:{problems[position].sha256}"))


def share_out(
    problems: Sequence[Problem], positions: Iterable[int], strata: Sequence[str], total: int, seed: int
) -> list[tuple[list[int], int]]:
    """Returns each cell's positions in seeded order, and how many of them make its share of the total."""
    cells: dict[Stratum, list[int]] = defaultdict(list)
    for position in shuffled(problems, positions, seed):
        cells[cell_of(problems[position], strata)].append(position)
    quotas = _quotas({cell: len(members) for cell, members in cells.items()}, total)
    return [(members, quotas[cell]) for cell, members in cells.items()]


def _quotas(sizes: Mapping[Stratum, int], total: int) -> dict[Stratum, int]:
    """Returns each cell's share of the total, rounded by the largest remainder method."""
    population = sum(sizes.values())
    quotas = {cell: size * total // population for cell, size in sizes.items()}
    by_remainder = sorted(sizes, key=lambda cell: (-(sizes[cell] * total % population), cell))
    for cell in by_remainder[: total - sum(quotas.values())]:
        quotas[cell] += 1
    return quotas
