"""A split manifest: which rows of which source, with hashes, and none of their text."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from evaluator.data.leakage.fingerprints import PATTERN, fingerprint
from evaluator.data.problems.problem import Problem, data_hash
from evaluator.data.problems.problem_file import ProblemFile, read_problems
from evaluator.data.splits.sources import SourceFile, fetch
from evaluator.errors import InputError

EXCLUDED = "excluded.json"
REBUILD = "Restore it from version control, or write it again with `evaluator splits build`."
_ROW_HASH_LENGTH = 12
_DIAGRAM = re.compile(r"\[asy\].*?\[/asy\]", re.DOTALL)

Role = Literal["train", "validation", "test"]


class AlteredManifest(InputError):
    pass


class Manifest(BaseModel, frozen=True):
    format_version: Literal[1]
    name: str
    role: Role
    sealed: bool
    source: SourceFile
    recipe: dict[str, Any]
    content_sha256: str
    row_ids: list[str]
    row_hashes: list[str]
    # By these, held-out problems are known without their source.
    fingerprints: list[Annotated[str, Field(pattern=PATTERN)]] | None = None
    # By row id, those of sealed problems with their diagrams left out.
    without_diagrams: dict[str, Annotated[str, Field(pattern=PATTERN)]] | None = None
    # A benchmark keeps the bad rows of its source, and lists them here.
    damaged: list[dict[str, str]] | None = None

    @property
    def is_sealed(self) -> bool:
        return self.sealed or self.role == "test"


def make_manifest(
    name: str, role: Role, source: SourceFile, recipe: dict[str, Any], problems: Sequence[Problem]
) -> dict[str, Any]:
    return Manifest(
        format_version=1,
        name=name,
        role=role,
        sealed=role == "test",
        source=source,
        recipe=recipe,
        content_sha256=data_hash(problems),
        row_ids=[problem.row_id for problem in problems],
        row_hashes=[_row_hash(problem) for problem in problems],
        fingerprints=None if role == "train" else [fingerprint(problem.text) for problem in problems],
        without_diagrams=_without_diagrams(problems) if role == "test" else None,
    ).model_dump(exclude_none=True)


def _without_diagrams(problems: Sequence[Problem]) -> dict[str, str] | None:
    bare = {problem.row_id: _DIAGRAM.sub("", problem.text) for problem in problems if "[asy]" in problem.text}
    return {row_id: fingerprint(text) for row_id, text in bare.items() if text.strip()} or None


def to_json(document: Mapping[str, Any]) -> str:
    """Returns JSON with one list item on each line, so that a change to a split reads well in a diff."""

    def spell(value: Any) -> str:
        if isinstance(value, list):
            return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
        return json.dumps(value, indent=2)

    return (
        "{\n" + ",\n".join(f"{json.dumps(key)}: {spell(value)}" for key, value in document.items()) + "\n}\n"
    )


def read_manifest(path: Path) -> Manifest:
    try:
        return Manifest.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}. "
            "Check the path; `evaluator init` writes the shipped splits."
        ) from error
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format_version",) and first["type"] == "literal_error":
            raise InputError(f"{path} has manifest format {first['input']}. Upgrade evaluator.") from error
        fault = f"{'.'.join(map(str, first['loc'])) or 'top level'}: {first['msg']}"
    except (ValueError, RecursionError):
        fault = "not valid JSON"
    raise AlteredManifest(f"{path} is not a split manifest ({fault}). For a file of problems, use data.file.")


def load_split(manifest: Manifest, path: Path, *, with_solutions: bool = False) -> list[Problem]:
    return rows_of(manifest, path, source_rows(manifest, path, with_solutions=with_solutions))


def source_rows(manifest: Manifest, path: Path, *, with_solutions: bool = False) -> list[Problem]:
    source = manifest.source
    listed = frozenset(manifest.row_ids)  # Their hashes show whether a damaged row is as it was.
    # `fetch` checks a pinned file against its hash, so a sweep or a training job need parse it only once.
    read = _read_pinned if source.sha256 else _read
    file = read(fetch(source, path.parent).resolve(), source.model_dump_json(), listed, with_solutions)
    kept = (
        row
        for row in file.bad_rows
        if manifest.damaged or (row.reason == "damaged" and row.problem.row_id in listed)
    )
    return source.trimmed([*file.problems, *(row.problem for row in kept)])


def _read(file: Path, source_json: str, listed: frozenset[str], with_solutions: bool) -> ProblemFile:
    source = SourceFile.model_validate_json(source_json)
    return read_problems(
        file, source, with_solutions=with_solutions, with_parts=bool(source.has_parts), listed_ids=listed
    )


_read_pinned = lru_cache(maxsize=4)(_read)


def rows_of(manifest: Manifest, path: Path, source: Sequence[Problem]) -> list[Problem]:
    by_id = {problem.row_id: problem for problem in source}
    problems = []
    for row_id, row_hash in zip(manifest.row_ids, manifest.row_hashes, strict=False):
        problem = by_id.pop(row_id, None)
        if problem is None or _row_hash(problem) != row_hash:
            raise AlteredManifest(
                f"{path} has been altered: row {row_id} does not match its source. {REBUILD}"
            )
        problems.append(problem)
    if (
        not problems
        or len(problems) != len(manifest.row_ids)
        or data_hash(problems) != manifest.content_sha256
    ):
        raise AlteredManifest(f"{path} has been altered: its rows do not match content_sha256. {REBUILD}")
    return problems


def _row_hash(problem: Problem) -> str:
    return data_hash([problem])[:_ROW_HASH_LENGTH]
