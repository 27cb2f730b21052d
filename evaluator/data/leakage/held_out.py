"""Recognising sealed and validation problems, however they come in, by the hashes in manifests."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluator.data.leakage.fingerprints import find
from evaluator.data.problems.problem import Problem
from evaluator.data.splits.manifest import REBUILD, AlteredManifest, Manifest, read_manifest
from evaluator.errors import InputError
from evaluator.util.shipped import SHIPPED_SPLITS

_MANIFEST_START = re.compile(rb'"format_version".*"role":\s*"(?:test|validation|train)"', re.DOTALL)


@dataclass(frozen=True)
class Overlap:
    manifest: Manifest
    row_ids: list[str]  # of the problems that were looked up

    def describe(self) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "name": manifest.name,
            "content_sha256": manifest.content_sha256,
            "problems": len(self.row_ids),
        }


def known_manifests(near: Iterable[Path] = (), roles: Sequence[str] = ("test",)) -> list[Manifest]:
    """Returns the manifests that are shipped, and those in or beside the working folder and the folders `near`."""
    return list(manifests_by_file(near, roles).values())


def manifests_by_file(near: Iterable[Path], roles: Sequence[str]) -> dict[Path, Manifest]:
    """Returns the manifests in reach, by file. Of those with the same problems, the first stands for all."""
    found: dict[str, tuple[Path, Manifest]] = {}
    for path in dict.fromkeys(_manifest_files([Path(), *near], roles)):
        if _starts_as_manifest(path):  # A user's test.json may well hold problems.
            try:
                manifest = read_manifest(path)
            except AlteredManifest as error:
                raise InputError(
                    f"{path} is damaged, so its problems cannot be held out. {REBUILD}"
                ) from error
            found.setdefault(manifest.content_sha256, (path, manifest))
    return dict(found.values())


def overlaps(
    problems: Iterable[Problem], manifests: Sequence[Manifest], *, inside: bool = True
) -> list[Overlap]:
    """Finds the problems that are in each manifest.

    `inside` also finds a held-out problem that has an instruction around it.
    """
    problems = [problem for problem in problems if problem.text]
    rows: list[dict[str, None]] = [{} for _ in manifests]
    for text, manifest, _ in held_out_in([problem.text for problem in problems], manifests, inside=inside):
        rows[manifest][problems[text].row_id] = None
    return [Overlap(manifest, list(ids)) for manifest, ids in zip(manifests, rows, strict=True) if ids]


def held_out_in(
    texts: Sequence[str], manifests: Sequence[Manifest], *, inside: bool = True
) -> list[tuple[int, int, str]]:
    """Returns, for each find, the index of the text, the index of the manifest and the manifest's row id."""
    forms = [(index, form) for index, text in enumerate(texts) for form in forms_of(text)]
    whole = [
        (mark, index, row_id)
        for index, manifest in enumerate(manifests)
        for mark, row_id in zip(manifest.fingerprints or (), manifest.row_ids, strict=False)
    ]
    bare = [
        (mark, index, row_id)
        for index, manifest in enumerate(manifests)
        for row_id, mark in (manifest.without_diagrams or {}).items()
    ]
    # A text with a diagram of its own is another problem, even if its words are the same.
    searches = (whole, forms), (bare, [form for form in forms if bare and "[asy]" not in form[1]])
    found = (
        (among[text][0], *known[mark][1:])
        for known, among in searches
        for text, mark in find([each[0] for each in known], [form for _, form in among], inside=inside)
    )
    return sorted(set(found))


def forms_of(text: str) -> list[str]:
    """Returns a text, and what it was before its backslashes were doubled or it was escaped for HTML."""
    forms = [text, html.unescape(text)] if "&" in text else [text]
    return list(dict.fromkeys(each for form in forms for each in (form, form.replace("\\\\", "\\"))))


def _manifest_files(folders: Iterable[Path], roles: Sequence[str]) -> Iterator[Path]:
    places = [SHIPPED_SPLITS]
    for folder in map(Path.resolve, folders):
        places += [folder, folder / "splits", folder.parent / "splits"]
    for place in places:
        for role in roles:
            yield from place.glob(f"{role}.json")
            if place.name == "splits":
                yield from sorted(place.glob(f"*/{role}.json"))


def _starts_as_manifest(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _MANIFEST_START.search(file.read(1000)) is not None
    return False
