"""The name and the training step of a file's run."""

import re
from collections.abc import Sequence
from pathlib import Path

from evaluator.errors import InputError

_STEP = re.compile(
    r"(?:^|[-_. ])(?:global[-_]?step|step|checkpoint|ckpt)[-_= ]?([0-9]{1,12})(?![^-_. ]|\.[0-9])",
    re.IGNORECASE,
)


def as_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text, flags=re.ASCII).lstrip(".+-")[:100] or "scored"


def run_names(paths: Sequence[Path], given: str | None) -> list[tuple[str, int | None]]:
    """Returns each file's run name and step.

    Files that differ only in a step share a name. Those that have one name are told apart by their folders.
    """
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a file is given twice. Give each once.")
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    folders = [path.resolve().parent for path in paths]
    if len(set(stems)) > 1 and all(map(str.isdecimal, stems)):  # as verl names them
        named: list[tuple[str, int | None]] = [
            (".".join(_apart(folder, folders)) or folder.name, int(stem))
            for folder, stem in zip(folders, stems, strict=True)
        ]
    else:
        named = []
        for folder, stem in zip(folders, stems, strict=True):
            alike = [other for other, own in zip(folders, stems, strict=True) if _split(own) == _split(stem)]
            parts, steps = zip(*map(_split, [*_apart(folder, alike), stem]), strict=True)
            named.append(
                (".".join(filter(None, parts)), next((each for each in steps if each is not None), None))
            )
    is_one = len({name for name, _ in named}) == 1
    named = [
        (given if given and is_one else as_name(f"{given or ''}.{name.lstrip('_ ')}"), step)
        for name, step in named
    ]
    for path, each in zip(paths, named, strict=True):
        if (first := paths[named.index(each)]) != path:
            raise InputError(
                f"{first} and {path} would both be named {each[0]}. Score each by itself, with a --name of its own."
            )
    return named


def _apart(folder: Path, others: Sequence[Path]) -> list[str]:
    """Returns the parts of a folder's path that not all the others have."""
    return [part for part in folder.parts if not all(part in other.parts for other in others)]


def _split(stem: str) -> tuple[str, int | None]:
    found = _STEP.search(stem)
    return (stem[: found.start()] + stem[found.end() :], int(found[1])) if found else (stem, None)
