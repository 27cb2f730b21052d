"""Guessing the next tokens from repeats, for vLLM to check in one step. A wrong guess is thrown away.

vLLM's own n-gram proposer always drafts a fixed number of tokens, and compiles with numba at start-up.
On a CPU each wasted token costs as much as a useful one, so here a draft is a third as long as the repeat has held.
Right guesses pay in a batch of any size, as they share one read of the sequence's cache.
"""

from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MATCHED_PER_DRAFTED = 3
_FREE_ROWS = 12  # A step with no more tokens than this only waits for the weights to be read.


def draft(tokens: NDArray[np.int32], most: int, free: int = 0) -> list[int]:
    """Returns what followed the latest of the longest earlier occurrences of the sequence's end.

    It guesses `free` tokens on any evidence.
    """
    ends = np.flatnonzero(tokens[:-1] == tokens[-1])
    matched = 1
    while matched < most * _MATCHED_PER_DRAFTED:
        longer = ends[ends >= matched]
        longer = longer[tokens[longer - matched] == tokens[-1 - matched]] if len(longer) else longer
        if not len(longer):
            break
        ends = longer
        matched = matched + 1
    following = tokens[ends[-1] + 1 :][:most].tolist() if len(ends) else []
    return list(islice(cycle(following), min(most, max(free, matched // _MATCHED_PER_DRAFTED))))


def accepted(guesses: list[int], best: list[int]) -> list[int]:
    """Returns the model's own tokens up to the first wrong guess, after which they follow from that guess."""
    wrong = next((at for at, guess in enumerate(guesses) if guess != best[at]), len(guesses))
    return best[: wrong + 1]


class RepeatProposer:
    """vLLM's `custom_class` speculation calls this for each step's drafts."""

    def __init__(self, vllm_config: Any) -> None:
        self._most = vllm_config.speculative_config.num_speculative_tokens
        self._max_model_len = vllm_config.model_config.max_model_len

    def propose(
        self, sampled: list[list[int]], lengths: NDArray[np.int32], tokens: NDArray[np.int32], **_: Any
    ) -> list[list[int]]:
        free = _FREE_ROWS // max(1, len(sampled)) - 1
        return [
            draft(tokens[row, :length], self._most, free)[: max(0, self._max_model_len - length - 1)]
            if new
            else []
            for row, (new, length) in enumerate(zip(sampled, lengths.tolist(), strict=False))
        ]

    def load_model(self, *_: Any, **__: Any) -> None:
        """Does nothing, as there is no draft model."""
