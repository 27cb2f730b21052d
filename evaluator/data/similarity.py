"""How alike two problems are: the Jaccard index of the character 5-grams of their normalised text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evaluator.data.problems import Problem

GRAM = 5
_BLOCK = 500
_TYPESETTING = re.compile(
    r"\\(?:left|right|displaystyle|q?quad|[bB]igg?[lr]?)(?![a-zA-Z])|\\[!,;: \[\]()]|[\s$~]"
)


@dataclass(frozen=True)
class TwinRule:
    """Two problems are twins from one similarity up, or from a lower one if their answers are the same."""

    similarity: float
    similarity_with_same_answer: float


@dataclass(frozen=True)
class Neighbour:
    position: int
    similarity: float
    is_twin: bool


def normalise(text: str) -> str:
    """Drops what only changes how a problem looks: case, spacing, sizing and maths delimiters."""
    text = _TYPESETTING.sub("", unicodedata.normalize("NFKC", text))
    return re.sub(r"\\[dt](frac|binom)", r"\\\1", text).casefold()


class Similarity:
    """Exact similarities among a list of problems, which are named by their positions."""

    def __init__(self, problems: Sequence[Problem], rule: TwinRule) -> None:
        columns: dict[str, int] = {}
        indices: list[int] = []
        ends = [0]
        for problem in problems:
            text = normalise(problem.text)
            grams = {text[start : start + GRAM] for start in range(max(1, len(text) - GRAM + 1))}
            indices.extend(columns.setdefault(gram, len(columns)) for gram in grams)
            ends.append(len(indices))
        self._grams = sparse.csr_array((np.ones(len(indices), np.int32), indices, ends))
        self._sizes = np.diff(ends)
        answers: dict[str, int] = {}
        self._answers = np.array([answers.setdefault(normalise(p.reference), len(answers)) for p in problems])
        self._rule = rule

    def nearest(self, positions: Sequence[int], among: Sequence[int]) -> list[Neighbour]:
        """For each problem, its most similar twin in `among`, or failing that its most similar other."""
        others = np.asarray(among)
        other_grams = self._grams[others].T.tocsr()
        found = []
        for start in range(0, len(positions), _BLOCK):
            block = np.asarray(positions[start : start + _BLOCK])
            shared = (self._grams[block] @ other_grams).toarray()
            jaccard = shared / (self._sizes[block, None] + self._sizes[others] - shared)
            jaccard[block[:, None] == others] = -1
            same_answer = self._answers[block, None] == self._answers[others]
            is_twin = (jaccard >= self._rule.similarity) | (
                same_answer & (jaccard >= self._rule.similarity_with_same_answer)
            )
            for row, column in enumerate((jaccard + is_twin).argmax(axis=1)):
                found.append(
                    Neighbour(int(others[column]), float(jaccard[row, column]), bool(is_twin[row, column]))
                )
        return found
