"""A sweep: every combination of one variant from each axis."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import combinations, product
from math import prod
from typing import Any, NamedTuple

from evaluator.contract.layers import combined, dotted_keys, laid_over
from evaluator.contract.paths import with_variants
from evaluator.contract.schema import SOURCES
from evaluator.errors import InputError

MOST_CELLS = 500
_SEED = "seed"
_SOURCE_KEYS = {f"data.{source}" for source in SOURCES}
# The runs of one cell may differ in their weights, in any seed, and in how a machine ran them.
VARIES_WITH_SEED = re.compile(
    r"model\.(?:id|revision|adapter|weights)|.*seed|prompt\.examples|generation\.(?:batch|engine)|environment|may_differ"
)
_TABLES = ("model", "data", "prompt", "generation", "strategy", "scoring")


class Place(NamedTuple):
    """Where a run stands in its sweep. A run's record keeps it, for `evaluator table`."""

    name: str
    position: int
    row: list[str]
    column: list[str]  # These variants choose the problems or the scoring.
    seed: str | None = None  # Its variant of the axis `seed`. Runs that differ only in this are one cell.
    step: int | None = None
    axes: dict[str, str] = {}  # noqa: RUF012 - The variant of every axis, which 0.3.0 did not store.

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Place":
        return cls(**{key: stored[key] for key in cls._fields if key in stored})

    def as_stored(self) -> dict[str, Any]:
        """Returns the place as run.json has it."""
        # Each axis is also a key of its own, so that a query can ask for `sweep.AXIS`.
        return self.axes | self._asdict()

    @property
    def cell(self) -> tuple[object, ...]:
        """What the runs of one cell have in common."""
        return self.name, tuple(self.row), tuple(self.column), self.step

    @property
    def names(self) -> set[str]:
        """The names that stand for the run: the sweep's, followed by any of its variants."""
        printed = [*self.row, *filter(None, [self.seed]), *self.column]
        return {
            ".".join([self.name, *chosen])
            for variants in (printed, list(self.axes.values()))
            for count in range(len(variants) + 1)
            for chosen in combinations(variants, count)
        }


class Variant(NamedTuple):
    values: dict[str, Any]
    variants: tuple[str, ...] = ()
    place: Place | None = None
    axes: Mapping[str, Mapping[str, Mapping[str, Any]]] = {}  # These are all the axes of its sweep.


def require_axes(axes: object, where: str) -> dict[str, dict[str, dict[str, Any]]]:
    form = "Write each variant as [sweep.AXIS.VARIANT], with keys such as model.id under it."
    if not isinstance(axes, dict) or not axes:
        raise InputError(f"{where}: sweep has no axes. {form}")
    for axis, variants in axes.items():
        if (
            not isinstance(variants, dict)
            or not variants
            or not all(isinstance(v, dict) for v in variants.values())
        ):
            raise InputError(f"{where}: sweep.{axis} is not a table of variants. {form}")
        for variant, keys in variants.items():
            if not re.fullmatch(r"[\w.+-]+", variant):
                raise InputError(
                    f"{where}: sweep.{axis}.{variant} names a run, so use letters, digits, _, -, + or ."
                )
            if stray := [key for key in keys if key not in _TABLES]:
                raise InputError(
                    f"{where}: sweep.{axis}.{variant} sets {stray[0]}. A variant takes keys of {', '.join(_TABLES)}, "
                    'as in generation.samples, and a name with a dot takes quotes, as in [sweep.size."1.5B"].'
                )
    return axes


def cells_of(values: Mapping[str, Any], where: str) -> list[Variant]:
    """Expands a sweep into its cells. A contract that is no sweep is one cell, with no place."""
    base = dict(values)
    if (axes := base.pop("sweep", None)) is None:
        return [Variant(base)]
    if (size := prod(map(len, axes.values()))) > MOST_CELLS:
        sizes = " × ".join(f"{len(variants)} of {axis}" for axis, variants in axes.items())
        raise InputError(
            f"{where}: the sweep has {size:,} cells ({sizes}), and the limit is {MOST_CELLS}. Split it."
        )
    keys = {
        axis: {key for layer in variants.values() for key in dotted_keys(layer)}
        for axis, variants in axes.items()
    }
    _require_no_clash(keys, where)
    across = {axis for axis in axes if keys[axis] and _is_across(keys[axis])}
    cells = []
    for position, variants in enumerate(product(*axes.values())):
        chosen = dict(zip(axes, variants, strict=True))
        merged = laid_over(base, combined(axes[axis][variant] for axis, variant in chosen.items()))
        row, column = (
            [chosen[axis] for axis in axes if (axis in across) == side and axis != _SEED]
            for side in (False, True)
        )
        place = Place(str(base.get("name")), position, row, column, chosen.get(_SEED), axes=chosen)
        cells.append(Variant(with_variants(merged, chosen), variants, place, axes))
    [(name, count)] = Counter(".".join(cell.variants) for cell in cells).most_common(1)
    if count > 1:
        raise InputError(f"{where}: {count} cells would be named {name}. Rename a variant that has a dot.")
    return cells


def reject_overrides_of_swept_keys(cell: Variant, overrides: Collection[str], where: str) -> None:
    """Refuses an override of what an axis varies: its models, its problems, or its only keys."""
    for axis, variants in cell.axes.items():
        keys = {key for layer in variants.values() for key in dotted_keys(layer)}
        defining = keys if keys.issubset(overrides) else keys & {"model.id", "model.adapter"}
        if keys & _SOURCE_KEYS:
            defining |= _SOURCE_KEYS
        if len(variants) > 1 and (replaced := defining.intersection(overrides)):
            raise InputError(
                f"{where}: --set {min(replaced)} replaces what the axis {axis} varies, so its cells would not be "
                "what their names say. Change the axis, or run a contract that is no sweep."
            )


def _is_across(keys: set[str]) -> bool:
    tables = {key.partition(".")[0] for key in keys}
    return tables == {"scoring"} or ("data" in tables and "model" not in tables)


def _require_no_clash(keys: Mapping[str, set[str]], where: str) -> None:
    for first, second in combinations(keys, 2):
        shared = keys[first] & keys[second]
        if keys[first] & _SOURCE_KEYS and keys[second] & _SOURCE_KEYS:
            shared |= (keys[first] | keys[second]) & _SOURCE_KEYS
        if shared:
            raise InputError(
                f"{where}: the axes {first} and {second} clash, as both set {' or '.join(sorted(shared))}. "
                "Set it in one of them."
            )
