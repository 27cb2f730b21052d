"""How alike two problems are: the Jaccard index of the character 5-grams of their normalised text."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse

from evaluator.data.leakage.normalising import normalise
from evaluator.data.problems.problem import Problem
from evaluator.util.section import Section

GRAM = 5
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_RARE_GRAMS_SHARED = 8
_QUERIES_AT_ONCE = 128
_PAIRS_AT_ONCE = 20_000

Positions = NDArray[np.intp]


class TwinRule(Section):
    """Two problems are twins from one similarity up, or from a lower one if their answers are the same."""

    similarity: float = Field(default=0.8, ge=0.3, le=1)
    similarity_with_same_answer: float = Field(default=0.5, ge=0.3, le=1)


class Neighbour(NamedTuple):
    position: int
    other: int
    similarity: float


def gram_matrix(texts: Sequence[str]) -> Any:
    """Returns a row for each normalised text, with a 1 for each gram. Rarer grams have lower columns."""
    padded = [text.ljust(GRAM, "\0") for text in texts]
    characters = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), np.uint32)
    hashes = np.zeros(len(characters) - GRAM + 1, np.uint64)
    for offset in range(GRAM):  # Wraps around in 64 bits, where two grams as good as never collide.
        hashes *= _MULTIPLIER
        hashes += characters[offset : offset + len(hashes)]
    ends = np.cumsum([len(text) for text in padded])
    is_inside = np.ones(len(hashes), bool)
    is_inside[(ends[:-1, None] - np.arange(1, GRAM)).ravel()] = False
    grams = pa.array(hashes[is_inside]).dictionary_encode().indices.to_numpy()
    by_rarity = np.argsort(np.argsort(np.bincount(grams), kind="stable")).astype(np.int32)
    row_ends = np.concatenate([[0], ends - (GRAM - 1) * np.arange(1, len(ends) + 1)])
    matrix = sparse.csr_array((np.ones(len(grams), np.int32), by_rarity[grams], row_ends))
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


class Similarity:
    """An exact search for twins among a list of problems, which are named by their positions.

    Texts with a Jaccard index of t share at least t of each one's grams. So they must share several of
    the rarest 1 - t of each, and only those are indexed. This is prefix filtering, with a longer prefix.
    """

    def __init__(self, problems: Sequence[Problem], rule: TwinRule) -> None:
        self._grams = gram_matrix([normalise(problem.text) for problem in problems])
        self._sizes = np.diff(self._grams.indptr)
        answers = pa.array([normalise(problem.reference) for problem in problems], pa.large_string())
        self._answers = answers.dictionary_encode().indices.to_numpy()
        self._rule = rule
        self._indexes = [
            self._index(rule.similarity, by_answer=False),
            self._index(rule.similarity_with_same_answer, by_answer=True),
        ]

    def twins(self, positions: Sequence[int]) -> Iterator[Neighbour]:
        """Yields every twin of each of these problems."""
        for start in range(0, len(positions), _QUERIES_AT_ONCE):
            left, right = self._candidates(np.asarray(positions[start : start + _QUERIES_AT_ONCE]))
            for first in range(0, len(left), _PAIRS_AT_ONCE):
                ours = left[first : first + _PAIRS_AT_ONCE]
                theirs = right[first : first + _PAIRS_AT_ONCE]
                jaccard = self._jaccard(ours, theirs)
                is_twin = (jaccard >= self._rule.similarity) | (
                    (self._answers[ours] == self._answers[theirs])
                    & (jaccard >= self._rule.similarity_with_same_answer)
                )
                yield from map(Neighbour, *(values[is_twin].tolist() for values in (ours, theirs, jaccard)))

    def nearest(self, position: int, among: Sequence[int]) -> Neighbour:
        """Returns the most similar of the given problems, whether or not it is a twin."""
        jaccard = self._jaccard(np.full(len(among), position), np.asarray(among))
        return Neighbour(position, among[int(jaccard.argmax())], float(jaccard.max()))

    def _jaccard(self, left: Positions, right: Positions) -> NDArray[np.float64]:
        shared = self._grams[left].multiply(self._grams[right]).sum(axis=1)
        return np.asarray(shared / (self._sizes[left] + self._sizes[right] - shared))

    def _index(self, threshold: float, *, by_answer: bool) -> tuple[Any, Any, Positions]:
        """Returns each problem's rarest grams, the problems with each gram, and how many a twin must share."""
        overlap = np.maximum(1, np.floor(threshold * self._sizes)).astype(np.intp)
        needed = np.minimum(_RARE_GRAMS_SHARED, overlap)
        lengths = self._sizes - overlap + needed
        ends = np.concatenate([[0], np.cumsum(lengths)])
        keys = self._grams.indices[
            np.repeat(self._grams.indptr[:-1] - ends[:-1], lengths) + np.arange(ends[-1])
        ]
        if by_answer:
            keys = np.repeat(self._answers.astype(np.int64), lengths) << 32 | keys
            keys = pa.array(keys).dictionary_encode().indices.to_numpy()
        prefixes = sparse.csr_array((np.ones(len(keys), np.int32), keys, ends))
        return prefixes, prefixes.T.tocsr(), needed

    def _candidates(self, positions: Positions) -> tuple[Positions, Positions]:
        found = []
        for prefixes, postings, needed in self._indexes:
            shared = (prefixes[positions] @ postings).tocoo()
            left, right = positions[shared.row], shared.col
            is_likely = (shared.data >= np.minimum(needed[left], needed[right])) & (left != right)
            found.append(left[is_likely].astype(np.int64) * len(self._sizes) + right[is_likely])
        return np.divmod(np.unique(np.concatenate(found)), len(self._sizes))
