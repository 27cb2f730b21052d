"""The name and the training step of a file's run."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from evaluator.errors import InputError

_STEP = re.compile(
    r"(?:^|[-_. ])(?:global[-_]?step|step|checkpoint|ckpt)[-_= ]?([0-9]{1,12})(?![^-_. ])", re.IGNORECASE
)


def as_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text, flags=re.ASCII).lstrip(".+-")[:100] or "scored"


def run_names(paths: Sequence[Path], given: str | None) -> list[tuple[str, int | None]]:
    """Files that differ only in a step share a name. Those that have one name are told apart by their folders."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a file is given twice. Give each once.")
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    folders, counts = [path.resolve().parent.name for path in paths], Counter(map(_split, stems))
    if len(paths) > 1 and all(map(str.isdecimal, stems)):  # as verl names them
        found = [(folder, int(stem)) for folder, stem in zip(folders, stems, strict=True)]
        return [(given or as_name(name), step) for name, step in found]
    named = [
        _split(stem if counts[_split(stem)] == 1 else f"{folder}.{stem}")
        for folder, stem in zip(folders, stems, strict=True)
    ]
    if given:
        is_one = len({name for name, _ in named}) == 1
        return [(given if is_one else as_name(f"{given}.{name}"), step) for name, step in named]
    return [(as_name(name.lstrip("_ ")), step) for name, step in named]


def _split(stem: str) -> tuple[str, int | None]:
    found = _STEP.search(stem)
    return (stem[: found.start()] + stem[found.end() :], int(found[1])) if found else (stem, None)
