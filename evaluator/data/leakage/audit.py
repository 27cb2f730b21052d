"""`evaluator splits check FILE`: looking for held-out problems anywhere in a training file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from evaluator.data.formats.headers import Columns
from evaluator.data.formats.reading import read_rows
from evaluator.data.formats.row import Row
from evaluator.data.leakage.held_out import forms_of, held_out_in, known_manifests
from evaluator.data.leakage.normalising import normalise
from evaluator.data.leakage.similarity import GRAM, TwinRule, gram_matrix
from evaluator.data.problems.problem import Problem
from evaluator.data.rows import fields, names
from evaluator.data.splits.benchmarks import benchmark_manifest, catalogue, manifest_file
from evaluator.data.splits.checks import manifest_files, missing_seal, open_split
from evaluator.errors import InputError
from evaluator.util.shipped import SHIPPED_SPLITS

ROWS_AT_ONCE = 1000
# Anything shorter turns up inside other problems by chance, so it must be a whole line.
_SHORTEST_INSIDE = 12
_WINDOW_STRETCHES = (1.0, 1.1, 1.2)  # room for inserted words
_COVERED = 0.9
_ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|([\\/nrt'"]))""")
_KINDS = ("near", "normalised", "exact")


@dataclass(frozen=True)
class _HeldOut:
    split: str
    problem: Problem
    plain: str
    answer: str
    rule: TwinRule


def _is_training_field(name: str) -> bool:
    others = (("text", "messages", "instruction", "input"),)
    return names.is_known(name) or fields.is_among(
        name, fields.ROW_ID, fields.PROBLEM, fields.SOLUTION, others
    )


TRAINING_COLUMNS = Columns(_is_training_field)


def default_splits() -> Path:
    return Path("splits") if Path("splits/validation.json").exists() else SHIPPED_SPLITS


def audit_file(path: Path, folder: Path, benchmarks: Sequence[str] = ()) -> dict[str, Any]:
    """Finds held-out problems in a training file.

    A row is listed once, with its best match. No held-out text is given.
    """
    auditor = Auditor(folder, benchmarks)
    rows = enumerate(read_rows(path, TRAINING_COLUMNS))
    matches = []
    count = 0
    while block := list(islice(rows, ROWS_AT_ONCE)):
        _, first_row = block[0]
        sheet = first_row.sheet
        if sheet and not count and auditor.matches([(0, Row(path, "", {"header": list(sheet.header)}))]):
            raise InputError(f"{path} has no header, and its first row is a held-out problem. Add a header.")
        count += len(block)
        matches += auditor.matches(block)
    return {
        "file": str(path),
        "rows": count,
        "against": auditor.sizes,
        "benchmarks": auditor.benchmarks,
        "passed": not matches,
        "matches": matches,
    }


class Auditor:
    def __init__(
        self,
        folder: Path,
        benchmarks: Sequence[str] = (),
        *,
        sealed_only: bool = False,
        others: Sequence[Path] = (),
    ) -> None:
        """`others` are further folders of manifests, in which twins are sought too."""
        splits = [open_split(path) for each in (folder, *others) for path in manifest_files(each)]
        guarded = [split for split in splits if split.manifest.role != "train"]
        if not guarded:
            raise InputError(
                f"{folder} has no validation or sealed split to check against. Correct --splits."
            )
        if missing := missing_seal(guarded[0].manifest, folder):
            raise InputError(missing)
        own = [split.manifest for split in guarded]
        # All else that `run` would refuse. Without its source, it is found only word for word.
        self._other_seals = [
            each
            for each in known_manifests([folder])
            if each.content_sha256 not in {m.content_sha256 for m in own}
        ]
        self.sizes = {each.name: len(each.row_ids) for each in (*self._other_seals, *own)}
        # A benchmark that is named is downloaded, to find near copies too.
        known = {each.content_sha256 for each in (*self._other_seals, *own)}
        self.benchmarks = dict.fromkeys(catalogue(), "word_for_word") | dict.fromkeys(benchmarks, "near")
        for name, depth in self.benchmarks.items():
            manifest = benchmark_manifest(name)
            if depth == "near":
                guarded.append(replace(open_split(manifest_file(name)), manifest=manifest))
            elif manifest.content_sha256 not in known:
                self._other_seals.append(manifest)
        self._other_seals = [each for each in self._other_seals if each.is_sealed or not sealed_only]
        self._held_out = [
            _HeldOut(
                split.manifest.name, problem, normalise(problem.text), normalise(problem.reference), rule
            )
            for split in guarded
            if split.manifest.is_sealed or not sealed_only
            for rule in [split.twin_rule]
            for problem in split.problems
        ]
        self._least = np.array(
            [(h.rule.similarity, h.rule.similarity_with_same_answer) for h in self._held_out]
        )
        self._train = [normalise(p.text) for s in splits if s.manifest.role == "train" for p in s.problems]

    def matches(self, block: Sequence[tuple[int, Row]]) -> list[dict[str, Any]]:
        texts = [(index, row, text, normalise(text)) for index, row in block for text in texts_of(row)]
        count = len(self._held_out)
        grams = gram_matrix([*(each.plain for each in self._held_out), *(plain for *_, plain in texts)])
        sizes = np.diff(grams.indptr)
        shared = (grams[count:] @ grams[:count].T).tocoo()
        contained = shared.data / sizes[shared.col]
        jaccard = shared.data / (sizes[count + shared.row] + sizes[shared.col] - shared.data)
        is_likely = (np.stack([contained, jaccard], 1) >= self._least.reshape(-1, 2)[shared.col]).any(1)

        best: dict[int, tuple[tuple[int, float], dict[str, Any]]] = {}
        for position, column, whole in zip(
            *(v[is_likely].tolist() for v in (shared.row, shared.col, jaccard)), strict=True
        ):
            (index, row, text, plain) = texts[position]
            held_out = self._held_out[column]
            if found := self._match(held_out, row, text, plain, whole):
                kind, similarity = found
                rank = _KINDS.index(kind), similarity
                if index not in best or rank > best[index][0]:
                    where = {"index": index, "place": row.place, "split": held_out.split}
                    what = {
                        "row_id": held_out.problem.row_id,
                        "kind": kind,
                        "similarity": round(similarity, 4),
                    }
                    best[index] = rank, where | what
        for position, manifest, row_id in held_out_in([text for _, _, text, _ in texts], self._other_seals):
            index, row, _, plain = texts[position]
            if not self._other_seals[manifest].is_sealed and any(map(plain.__contains__, self._train)):
                continue  # A few of MATH's train problems are in a benchmark, and count only if it is named.
            where = {"index": index, "place": row.place, "split": self._other_seals[manifest].name}
            best.setdefault(
                index, ((0, 1.0), where | {"row_id": row_id, "kind": "normalised", "similarity": 1.0})
            )
        return [best[index][1] for index in sorted(best)]

    def _match(
        self, held_out: _HeldOut, row: Row, text: str, plain: str, whole: float
    ) -> tuple[str, float] | None:
        wanted = held_out.plain
        rule = held_out.rule
        if len(wanted) < _SHORTEST_INSIDE:
            is_inside = wanted in map(normalise, text.splitlines())
        else:
            start = plain.find(wanted)
            is_inside = start >= 0 and not self._is_in_train_problem(plain, range(start, start + len(wanted)))
        if is_inside or plain == wanted:
            return "exact" if held_out.problem.text in text else "normalised", 1.0
        if whole >= rule.similarity or (
            whole >= rule.similarity_with_same_answer and _has_answer(row, held_out.answer)
        ):
            return "near", whole
        if len(wanted) >= _SHORTEST_INSIDE:
            similarity, hits = _best_window(wanted, plain)
            if similarity >= rule.similarity and not self._is_in_train_problem(plain, hits):
                return "near", similarity
        return None

    def _is_in_train_problem(self, plain: str, places: Sequence[int]) -> bool:
        """Returns whether a match is only a quotation inside a train problem.

        One MATH problem can quote another. The recipe has already told each train problem from these.
        """
        for problem in filter(plain.__contains__, self._train):
            start = plain.find(problem)
            if sum(start <= place < start + len(problem) for place in places) >= _COVERED * len(places):
                return True
        return False


def _best_window(wanted: str, plain: str) -> tuple[float, list[int]]:
    """Returns the similarity of the most alike stretch of about the same length, and where its shared grams start."""
    known = set(_grams(wanted))
    grams = _grams(plain)
    hits = np.cumsum([0, *(gram in known for gram in grams)])
    best: tuple[float, list[int]] = 0.0, []
    for stretch in _WINDOW_STRETCHES:
        width = min(len(grams), round(stretch * (len(wanted) - GRAM + 1)))
        start = int((hits[width:] - hits[: len(hits) - width]).argmax())
        window = set(grams[start : start + width])
        places = [place for place in range(start, start + width) if grams[place] in known]
        best = max(best, (len(window & known) / len(window | known), places))
    return best


def _grams(plain: str) -> list[str]:
    return [plain[start : start + GRAM] for start in range(len(plain) - GRAM + 1)]


def _has_answer(row: Row, answer: str) -> bool:
    named = (value for name, value in row.fields.items() if fields.is_among(name, fields.REFERENCE))
    return any(normalise(str(value)) == answer for value in named)


def texts_of(row: Row) -> list[str]:
    """Returns each text of a row, also without the escapes of JSON, Python or HTML, and all of them joined."""
    texts = list(dict.fromkeys(_strings(row.fields)))
    unescaped = [_ESCAPE.sub(_unescaped, text) for text in texts if text.lstrip().startswith(("[", "{"))]
    texts += [*unescaped, "\n".join(texts)] if len(texts) > 1 else unescaped
    return list(dict.fromkeys(form for text in texts for form in forms_of(text)))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " " if escape[2] in "nrt" else escape[2]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        if value.strip():
            yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
