"""From generated token ids to text, in one way for every backend."""

import struct
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from evaluator.engines.interface import Integers
from evaluator.engines.local.tokenizer import Tokenizer

_INCOMPLETE = "\ufffd"
_MAX_CHARACTER_BYTES = 4


class Detokenized(NamedTuple):
    text: str
    finish_reason: Literal["eos", "stop", "length"]
    token_ids: Integers
    token_ends: Integers


def as_integers(values: Sequence[int]) -> Integers:
    """Returns the values as an array, twice as fast as numpy's own conversion."""
    return np.frombuffer(struct.pack(f"{len(values)}i", *values), np.int32)


class StopCheck:
    """Says whether the latest tokens spell a stop string. A backend asks after each token."""

    def __init__(self, tokenizer: Tokenizer, stop: Sequence[str]) -> None:
        self._tokenizer, self._stop = tokenizer, stop
        # A token is at least one byte, so this many hold any stop string.
        self._window = max(len(string.encode()) for string in stop) + _MAX_CHARACTER_BYTES

    def __call__(self, token_ids: Sequence[int]) -> bool:
        tail = self._tokenizer.decode(token_ids[-self._window :])
        return any(string in tail for string in self._stop)


class Detokenizer:
    def __init__(
        self, tokenizer: Tokenizer, vocabulary_size: int, end_token_ids: Collection[int], stop: Sequence[str]
    ) -> None:
        self._decode, self._joins_plainly = tokenizer.decode, tokenizer.joins_plainly
        self._end_token_ids, self._stop = end_token_ids, stop
        # Each token's text and its length, filled in as tokens are met.
        self._pieces = np.empty(vocabulary_size, object)
        self._lengths = np.full(vocabulary_size, -1, np.int32)

    def read(self, token_ids: list[int]) -> Detokenized:
        has_end_token = bool(token_ids) and token_ids[-1] in self._end_token_ids
        ids = as_integers(token_ids)
        text, ends = self._text_and_ends(ids[:-1] if has_end_token else ids)
        matches = [
            (int(ends.searchsorted(start + len(string))), start)
            for string in self._stop
            if (start := text.find(string)) >= 0
        ]
        if matches:
            last, cut = min(matches)
            return Detokenized(text[:cut], "stop", ids[: last + 1], np.minimum(ends[: last + 1], cut))
        if has_end_token:
            return Detokenized(text, "eos", ids, np.append(ends, np.int32(len(text))))
        return Detokenized(text, "length", ids, ends)

    def _text_and_ends(self, ids: Integers) -> tuple[str, Integers]:
        for token in ids[self._lengths.take(ids) < 0].tolist():
            self._pieces[token] = self._decode([token])
            self._lengths[token] = len(self._pieces[token])
        pieces = self._pieces.take(ids).tolist()
        joined = "".join(pieces)
        text = joined if self._joins_plainly and _INCOMPLETE not in joined else self._decode(ids.tolist())
        if text == joined:
            return text, self._lengths.take(ids).cumsum(dtype=np.int32)
        # Some character is spread over several tokens. It belongs to the one that completes it.
        ends, start, done = [], 0, 0
        for index, piece in enumerate(pieces):
            pending = piece if start == index else self._decode(ids[start : index + 1].tolist())
            ends.append(min(len(text), done + len(pending.rstrip(_INCOMPLETE))))
            if not pending.endswith(_INCOMPLETE):
                start, done = index + 1, done + len(pending)
        ends[-1] = len(text)
        return text, np.fromiter(accumulate(ends, max), np.int32)
