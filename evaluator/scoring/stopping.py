"""The rules of `generation.stop_after`, for an engine as it generates and for a report afterwards."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from evaluator.scoring.extraction.boxes import find_boxes
from evaluator.scoring.thinking import Thinking

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Rule = Literal["box", "loop"]
RULES: tuple[Rule, ...] = ("box", "loop")

LOOP_STRIDE = 16  # A loop is looked for after every so many tokens.
_REPEATS = 3
_SHORTEST_LOOP = 64
_LONGEST_UNIT = 512
_TOKEN_BYTES = array("i").itemsize


class Stop(NamedTuple):
    """Stops compare so that the earliest is the least."""

    tokens: int
    characters: int
    reason: Literal["stop", "box", "loop"]


def stops(
    rules: Collection[str],
    text: str,
    token_ids: Sequence[int],
    ends: "NDArray[np.int32]",
    thinking: Thinking,
) -> Iterator[Stop]:
    """Yields where each rule first holds. `ends` has the offset in the text at which each token ends."""
    if "box" in rules and (end := first_box_end(text, thinking)) is not None:
        yield Stop(int(ends.searchsorted(end)) + 1, end, "box")
    if "loop" in rules:
        packed = array("i", token_ids).tobytes()
        for count in range(_SHORTEST_LOOP, len(token_ids) + 1, LOOP_STRIDE):
            if _loops(packed, count * _TOKEN_BYTES):
                yield Stop(count, int(ends[count - 1]), "loop")
                break


def first_box_end(output: str, thinking: Thinking) -> int | None:
    """Returns the end of the first usable box outside a thought. Without braces, a box has no sure end."""
    text = thinking.prefill + output
    start = 0
    in_thought = thinking.is_opened
    while True:
        tags = (pair.closing if in_thought else pair.opening for pair in thinking.pairs)
        found, tag = min(((at, tag) for tag in tags if (at := text.find(tag, start)) >= 0), default=(-1, ""))
        if not in_thought:
            reply = text[start : None if found < 0 else found]
            for box in find_boxes(reply):
                end = start + box.end - len(thinking.prefill)
                if box.content_end < box.end and box.is_usable(reply) and end > 0:
                    return end
        if found < 0:
            return None
        start = found + len(tag)
        in_thought = not in_thought


def ends_in_token_loop(token_ids: Sequence[int]) -> bool:
    packed = array("i", token_ids[-_REPEATS * _LONGEST_UNIT :]).tobytes()
    return _loops(packed, len(packed))


def _loops(packed: bytes, end: int) -> bool:
    """Returns whether the tokens up to a byte offset end in enough exact repeats of one unit."""
    # In any such loop the last few tokens also stand one unit earlier, so only their places are tried.
    probe = packed[max(0, end - _SHORTEST_LOOP // _REPEATS * _TOKEN_BYTES) : end]
    earliest = max(0, end - len(probe) - _LONGEST_UNIT * _TOKEN_BYTES)
    before = end - 1
    while (found := packed.rfind(probe, earliest, before)) >= 0:
        unit = end - len(probe) - found
        span = max(_REPEATS * unit, _SHORTEST_LOOP * _TOKEN_BYTES)
        if span > end:
            break
        if unit % _TOKEN_BYTES == 0 and packed[end - span : end - unit] == packed[end - span + unit : end]:
            return True
        before = found + len(probe) - 1
    return False
