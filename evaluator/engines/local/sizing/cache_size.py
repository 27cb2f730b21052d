"""How many sequences an engine holds, and in how large a cache. docs/hardware.md states the rules.

Sizes go in powers of two where memory allows, so that contracts that differ a little ask for the same engine.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

from evaluator.contract.schema import Generation
from evaluator.engines.local.model.facts import ModelFacts
from evaluator.engines.local.sizing.machine import Machine
from evaluator.engines.local.sizing.memory import VALUE_BYTES, WORKING_BYTES, logit_bytes

BLOCK_SIZE = {"cpu": 32, "cuda": 16}  # the smallest that each has a fast kernel for
TOKENS_A_STEP = {"cpu": 1024, "cuda": 8192}
_CONTEXT_STEP = 1024
_COARSE_CACHE_SHARE = 8  # A larger cache than an eighth of the memory is not rounded up.

_MOST_SEQUENCES = {"cpu": 128, "cuda": 512}
_MOST_RECURRENT = 64  # The size of such a layer's state is known only once vLLM has built it.
_DEFAULT_SHARE = {"cpu": 0.25, "cuda": 0.75}  # of what the weights and the working room leave
_LONGEST_EXPECTED = 2048

_BATCHES_A_WINDOW = 32
_FEWEST_WINDOW_CALLS = 256
_MOST_WINDOW_CALLS = {"cpu": 256, "cuda": 4096}
_TOKENS_A_WINDOW = 1 << 23


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def power_of_two(number: int) -> int:
    """Returns the least one that is not below the number."""
    return 1 << max(0, number - 1).bit_length()


def window_problems(generation: Generation, kind: str) -> int:
    """Returns the problems in a window: enough to keep an engine full, and few enough to redo after a crash."""
    calls = max(_FEWEST_WINDOW_CALLS, _TOKENS_A_WINDOW // generation.max_new_tokens)
    problems = min(calls, _MOST_WINDOW_CALLS[kind]) // generation.samples
    return max(1, min(problems, _BATCHES_A_WINDOW * generation.batch_size))


def problems_to_fill(generation: Generation, device: str) -> int:
    """Returns how many problems keep a continuous engine busy. A CPU is busy with any batch.

    It leaves memory out, so that the same command gives the same number whatever is free.
    """
    is_card = generation.batching == "continuous" and device.startswith("cuda")
    return -(-_MOST_SEQUENCES["cuda"] // generation.samples) if is_card else 1


class CacheSize(NamedTuple):
    sequences: int
    blocks: int  # without the one that vLLM keeps for itself
    limit: int = 0  # in bytes


@dataclass(frozen=True)
class Sizer:
    generation: Generation
    room: Sequence[int]  # the most tokens that each problem's sequences can reach, in the run's order
    facts: ModelFacts
    dtype: str
    machine: Machine
    share: float | None
    weight_bytes: int  # on each device
    draft_tokens: int

    @cached_property
    def max_model_len(self) -> int:
        longest = round_up(max(self.room), _CONTEXT_STEP)
        return min(longest, self.facts.context_length or longest)

    def fixed(self, padding: int) -> CacheSize:
        """Sizes the cache to hold a whole batch at its longest, so that nothing is ever preempted.

        Where memory is short, it does without rounding, and then without the `padding` that each room has.
        """
        padded = self._whole_batch(self.room)
        coarse = padded._replace(blocks=power_of_two(padded.blocks))
        is_small = self.cache_bytes(coarse) <= self.machine.total_bytes // _COARSE_CACHE_SHARE
        fitting = filter(self._fits, (coarse, padded) if is_small else (padded,))
        return next(fitting, None) or self._whole_batch([tokens - padding for tokens in self.room])

    def _whole_batch(self, room: Sequence[int]) -> CacheSize:
        samples = self.generation.samples
        size = self.generation.batch_size
        blocks = list(map(self._blocks, room))
        batch = samples * max(sum(blocks[start : start + size]) for start in range(0, len(blocks), size))
        return CacheSize(samples * min(size, len(blocks)), max(batch, self._blocks(self.max_model_len)))

    def continuous(self) -> CacheSize:
        """Sizes the cache to what the work can use, within a budget that is halved until it is free."""
        total = self.machine.total_bytes
        kind = self.machine.kind
        if self.share is None:
            budget = int(_DEFAULT_SHARE[kind] * (total - self._base_bytes))
        else:
            budget = int(self.share * total) - self._base_bytes
        while not self._fits(size := self._within(budget)) and budget > 0:
            budget //= 2
        return size

    def cache_bytes(self, size: CacheSize) -> int:
        kind = self.machine.kind
        tokens = (size.blocks + 1) * BLOCK_SIZE[kind]
        return sum(
            per_token * (min(tokens, size.sequences * (window + TOKENS_A_STEP[kind])) if window else tokens)
            for per_token, window in self._layer_bytes
        )

    def _within(self, budget: int) -> CacheSize:
        generation = self.generation
        kind = self.machine.kind
        block_bytes = max(1, BLOCK_SIZE[kind] * sum(per_token for per_token, _ in self._layer_bytes))
        problems = min(window_problems(generation, kind), len(self.room))
        sequences = min(_MOST_SEQUENCES[kind], power_of_two(problems * generation.samples))
        if self.facts.has_recurrent_layers:
            sequences = min(sequences, generation.batch_size * generation.samples, _MOST_RECURRENT)
        # A preempted sequence is computed again, so admit no more than fit at half of their expected length.
        expected = self._blocks(min(median_low(self.room), _LONGEST_EXPECTED) // 2) * block_bytes
        while sequences > 1 and sequences * (expected + self._logit_bytes) > budget:
            sequences //= 2
        largest = sorted(self.room, reverse=True)[:sequences]
        most = sum(
            [self._blocks(length) for length in largest for _ in range(generation.samples)][:sequences]
        )
        limit = max(1, budget - sequences * self._logit_bytes)
        blocks = max(min(power_of_two(most), limit // block_bytes - 1), self._blocks(self.max_model_len))
        return CacheSize(sequences, blocks, 0 if self.facts.has_only_full_attention else limit)

    def _fits(self, size: CacheSize) -> bool:
        needed = (
            self._base_bytes + size.sequences * self._logit_bytes + max(self.cache_bytes(size), size.limit)
        )
        return needed <= min(self.machine.free_bytes, self.machine.total_bytes * (self.share or 1))

    def _blocks(self, tokens: int) -> int:
        return -(-tokens // BLOCK_SIZE[self.machine.kind])

    @property
    def _base_bytes(self) -> int:
        return self.weight_bytes + WORKING_BYTES[self.machine.kind]

    @property
    def _logit_bytes(self) -> int:
        return logit_bytes(self.facts, self.draft_tokens)

    @cached_property
    def _layer_bytes(self) -> list[tuple[int, int | None]]:
        """Returns each attention layer's bytes for a token, and its sliding window."""
        return [
            (-(-heads // self.machine.tensor_parallel) * values * VALUE_BYTES[self.dtype], window)
            for heads, values, window in self.facts.attention_layers
        ]
