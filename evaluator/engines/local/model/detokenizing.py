"""From generated token ids to text, in one way for every backend."""

import struct
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from evaluator.engines.interface import FinishReason, Integers
from evaluator.engines.local.model.stop_check import StopRules
from evaluator.engines.local.model.tokenizer import INCOMPLETE, Tokenizer
from evaluator.scoring.stopping import Stop, stops


class Detokenized(NamedTuple):
    text: str
    finish_reason: FinishReason
    token_ids: Integers
    token_ends: Integers


def as_integers(values: Sequence[int]) -> Integers:
    """Returns the values as an array, twice as fast as numpy's own conversion."""
    return np.frombuffer(struct.pack(f"{len(values)}i", *values), np.int32)


class Detokenizer:
    def __init__(
        self, tokenizer: Tokenizer, vocabulary_size: int, end_token_ids: Collection[int], rules: StopRules
    ) -> None:
        self._decode = tokenizer.decode
        self._joins_plainly = tokenizer.joins_plainly
        self._end_token_ids = end_token_ids
        self._rules = rules
        # Each token's text and its length, filled in as tokens are met.
        self._pieces = np.empty(vocabulary_size, object)
        self._lengths = np.full(vocabulary_size, -1, np.int32)

    def read(self, token_ids: list[int]) -> Detokenized:
        has_end_token = bool(token_ids) and token_ids[-1] in self._end_token_ids
        ids = as_integers(token_ids)
        text, ends = self._text_and_ends(ids[:-1] if has_end_token else ids)
        strings, after, thinking, _ = self._rules
        found = [
            Stop(int(ends.searchsorted(start + len(string))) + 1, start, "stop")
            for string in strings
            if (start := text.find(string)) >= 0
        ]
        if after:
            found += stops(after, text, token_ids[: len(ends)], ends, thinking)
        if found:
            count, cut, reason = min(found)
            return Detokenized(text[:cut], reason, ids[:count], np.minimum(ends[:count], cut))
        if has_end_token:
            return Detokenized(text, "eos", ids, np.append(ends, np.int32(len(text))))
        return Detokenized(text, "length", ids, ends)

    def _text_and_ends(self, ids: Integers) -> tuple[str, Integers]:
        for token in ids[self._lengths.take(ids) < 0].tolist():
            self._pieces[token] = self._decode([token])
            self._lengths[token] = len(self._pieces[token])
        pieces = self._pieces.take(ids).tolist()
        joined = "".join(pieces)
        text = joined if self._joins_plainly and INCOMPLETE not in joined else self._decode(ids.tolist())
        if text == joined:
            return text, self._lengths.take(ids).cumsum(dtype=np.int32)
        # Some character is spread over several tokens. It belongs to the one that completes it.
        ends = []
        start = 0
        done = 0
        for index, piece in enumerate(pieces):
            pending = piece if start == index else self._decode(ids[start : index + 1].tolist())
            ends.append(min(len(text), done + len(pending.rstrip(INCOMPLETE))))
            if not pending.endswith(INCOMPLETE):
                start = index + 1
                done = done + len(pending)
        ends[-1] = len(text)
        return text, np.fromiter(accumulate(ends, max), np.int32)
