"""From generated token ids to text, in one way for every engine."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Literal

from evaluator.engines.tokenizer import Tokenizer

_INCOMPLETE = "\ufffd"
_MAX_CHARACTER_BYTES = 4


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    finish_reason: Literal["eos", "stop", "length"]
    token_ids: list[int]
    token_ends: list[int]


class CompletionReader:
    def __init__(self, tokenizer: Tokenizer, end_token_ids: Collection[int], stop: Sequence[str]) -> None:
        self._decode, self._joins_plainly = tokenizer.decode, tokenizer.joins_plainly
        self._piece = cache(lambda token_id: tokenizer.decode([token_id]))
        self._end_token_ids = end_token_ids
        self._stop = stop
        # A token is at least one byte, so this many hold any stop string.
        self._window = max((len(string.encode()) for string in stop), default=0) + _MAX_CHARACTER_BYTES

    def ends_in_stop(self, token_ids: Sequence[int]) -> bool:
        """Whether the latest tokens spell a stop string. An engine asks after each one."""
        tail = self._decode(token_ids[-self._window :])
        return any(string in tail for string in self._stop)

    def read(self, token_ids: list[int]) -> Completion:
        has_end_token = bool(token_ids) and token_ids[-1] in self._end_token_ids
        body = token_ids[:-1] if has_end_token else token_ids
        text, ends = self._text_and_ends(body)
        matches = [
            (bisect_left(ends, start + len(string)), start)
            for string in self._stop
            if (start := text.find(string)) >= 0
        ]
        if matches:
            last, cut = min(matches)
            return Completion(
                text[:cut], "stop", body[: last + 1], [min(end, cut) for end in ends[: last + 1]]
            )
        if has_end_token:
            return Completion(text, "eos", token_ids, [*ends, len(text)])
        return Completion(text, "length", token_ids, ends)

    def _text_and_ends(self, token_ids: list[int]) -> tuple[str, list[int]]:
        pieces = list(map(self._piece, token_ids))
        joined = "".join(pieces)
        text = joined if self._joins_plainly and _INCOMPLETE not in joined else self._decode(token_ids)
        if text == joined:
            return text, list(accumulate(map(len, pieces)))
        # Some character is spread over several tokens. It belongs to the one that completes it.
        ends, start, done = [], 0, 0
        for index in range(len(token_ids)):
            pending = pieces[index] if start == index else self._decode(token_ids[start : index + 1])
            ends.append(min(len(text), done + len(pending.rstrip(_INCOMPLETE))))
            if not pending.endswith(_INCOMPLETE):
                start, done = index + 1, done + len(pending)
        ends[-1] = len(text)
        return text, list(accumulate(ends, max))
