"""From a contract's [data] table to its problems."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evaluator.contract.paths import HUB_FILE
from evaluator.contract.schema import Data
from evaluator.data.leakage.held_out import Overlap, known_manifests, overlaps
from evaluator.data.problems.hub_files import hub_file
from evaluator.data.problems.problem import Problem, select
from evaluator.data.problems.problem_file import ProblemFile, read_problems, require_readable
from evaluator.data.rows.bad_rows import BadRow
from evaluator.data.rows.references import may_have_decimal_comma
from evaluator.data.splits.benchmarks import manifest_file
from evaluator.data.splits.manifest import load_split, read_manifest
from evaluator.data.splits.sources import SourceFile
from evaluator.errors import InputError, listed
from evaluator.util.hashing import file_sha256

log = logging.getLogger(__name__)


class ProblemSet(NamedTuple):
    name: str
    problems: list[Problem]
    role: str | None
    sealed: list[Overlap]
    dropped: list[BadRow]
    source_problems: int
    eligible_problems: int
    encoding: str | None


def load_problems(data: Data, contract_folder: Path) -> ProblemSet:
    if data.benchmark:
        source = manifest_file(data.benchmark)
    else:
        given = str(data.split or data.file)
        source = hub_file(given) if data.file and given.startswith(HUB_FILE) else Path(given)
    manifest = None if data.file else read_manifest(source)
    near = [contract_folder, source.parent]
    file = ProblemFile(source, load_split(manifest, source)) if manifest else _read_file(source, data, near)
    problems = file.problems
    name = data.benchmark or (manifest.name if manifest else source.name)
    source_problems = len(problems)
    eligible = _filtered(problems, data, name)
    if data.subset and data.subset > len(eligible):
        log.warning(
            "data.subset is %s, and %s has only %s problems.", f"{data.subset:,}", name, f"{len(eligible):,}"
        )
    problems = select(eligible, data.subset, shuffled=data.order == "shuffled")
    if (distinct := len({(problem.text, problem.reference) for problem in problems})) < len(problems):
        remedy = "" if data.benchmark else "; for avg@k, keep one copy and set generation.samples"
        log.warning(
            "%s: %d rows are copies of %d problems. Intervals and tests count each once%s.",
            *(data.benchmark or source, len(problems), distinct, remedy),
        )
    if manifest and manifest.is_sealed:
        sealed = [Overlap(manifest, [problem.row_id for problem in problems])]
    else:
        sealed = overlaps(problems, known_manifests(near))
    role = manifest.role if manifest else None
    return ProblemSet(
        name, problems, role, sealed, file.bad_rows, source_problems, len(eligible), file.encoding
    )


def _filtered(problems: list[Problem], data: Data, name: str) -> list[Problem]:
    """Keeps the subjects and levels that were asked for. A subject's case does not matter."""
    kept = problems
    for label, wanted in (("subject", data.subjects), ("level", data.levels)):
        if wanted is None:
            continue
        known = sorted({getattr(problem, label) for problem in problems} - {None})
        folded = {str(value).casefold() for value in known}
        if unknown := [value for value in wanted if str(value).casefold() not in folded]:
            remedy = (
                f"It has: {listed(list(map(str, known)), most=12)}."
                if known
                else "It has none, so remove the key."
            )
            raise InputError(f"data.{label}s: {name} has no {label} {unknown[0]!r}. {remedy}")
        chosen = {str(value).casefold() for value in wanted}
        kept = [problem for problem in kept if str(getattr(problem, label)).casefold() in chosen]
    if not kept:
        raise InputError(f"no problem of {name} has one of data.subjects and one of data.levels. Allow more.")
    return kept


def _read_file(path: Path, data: Data, near: Sequence[Path]) -> ProblemFile:
    file = read_problems(path, data)
    commas = [problem.row_id for problem in file.problems if may_have_decimal_comma(problem.reference)]
    # If this very file is the source of a split, its recipe has already said how to read it.
    source = _as_known_source(path, near) if file.bad_rows or commas else None
    if source and source.bad_rows == "keep" and not data.bad_rows:
        file = read_problems(path, data.model_copy(update={"bad_rows": "keep"}))
    file.raise_if_bad_rows(data.bad_rows or (source.bad_rows if source else None))
    if data.bad_rows != "keep" and source is None:
        require_readable(path, file.problems, "data.answer_field", 'data.bad_rows = "keep"')
    if commas and source is None:
        log.warning(
            "%s: an answer such as 3,5 is read as a list (rows %s), unless an output has 3.5 in its place.",
            path,
            listed(commas),
        )
    return file


def _as_known_source(path: Path, near: Sequence[Path]) -> SourceFile | None:
    sha256 = file_sha256(path)
    manifests = known_manifests(near, ("validation", "test"))
    return next((each.source for each in manifests if each.source.sha256 == sha256), None)
