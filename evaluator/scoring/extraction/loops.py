"""Text that ends by repeating itself."""

import re

_PADDING = re.compile(r"(?:\s|>[^<>\s]{1,30}<)*+")  # spaces and special tokens, read from the end
_PROBE = 16
_SHORTEST_LOOP = 48
_REPEATS = 3
_PERIODS_TRIED = 64
_DIGITS = re.compile("[0-9]{1,18}")
_COUNTED_REPEATS = 5
_LONGEST_MARKED = 400  # characters
_LONGEST_COUNTED = 3000  # characters


def loop_period(output: str) -> int:
    """Returns the length of what it ends in three exact repeats of, over at least 48 characters, or 0."""
    text = output.rstrip("\ufffd")
    probe = text[-_PROBE:]
    start = len(text) - _PROBE
    for _ in range(_PERIODS_TRIED):
        start = text.rfind(probe, 0, max(0, start + _PROBE - 1))
        period = len(text) - _PROBE - start
        span = max(_REPEATS * period, _SHORTEST_LOOP)
        if start < 0 or span > len(text):
            break
        if text[-span:-period] == text[period - span :]:
            return period
    return 0


def ends_in_loop(output: str, finish_reason: str | None) -> bool:
    """Returns whether an output ends by repeating itself.

    Padding after the text is no loop, unless the model wrote it up to its limit.
    """
    period = loop_period(output)
    if period and finish_reason != "length" and (padding := _PADDING.match(output[::-1])):
        period = loop_period(output[: len(output) - padding.end()])
    return period > 0


def ends_in_counting_loop(output: str) -> bool:
    """Returns whether an output ends in repeats whose numbers only count upwards, each by a fixed step."""
    ending = output[-_LONGEST_COUNTED:].rstrip("0123456789")  # The last number may be cut short.
    pattern = _DIGITS.sub("0", ending)
    if not (period := loop_period(pattern)) or not (size := pattern[-period:].count("0")):
        return False
    numbers = list(map(int, _DIGITS.findall(ending)))[-size * _COUNTED_REPEATS :]
    steps = [later - earlier for earlier, later in zip(numbers, numbers[size:], strict=False)]
    return len(numbers) == size * _COUNTED_REPEATS and steps[size:] == steps[:-size] and min(steps) >= 0


def without_loop(output: str) -> str:
    """Drops a repeating tail, but for its first turn and the rest of the line or sentence that this ends in."""
    if not (period := loop_period(output)):
        return output
    text = output.rstrip("\ufffd")
    low, high = 0, len(text) - period  # The loop starts between these.
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if text[middle:-period] == text[middle + period :] else (middle + 1, high)
    end = low + period
    stops = (text.find(stop, end - 1, end + period) for stop in ("\n", ". ", "。"))
    return text[: next((at + 1 for at in stops if at >= 0), low)]


def loop_span(output: str) -> tuple[int, int]:
    """Returns where a loop's first repeats stand. Of a loop that is not exact, that is the end of the text."""
    if not (period := loop_period(output)):
        return max(0, len(output) - _LONGEST_MARKED), len(output)
    start = len(without_loop(output))
    return start, min(len(output), start + min(max(2 * period, _SHORTEST_LOOP), _LONGEST_MARKED))


def looping_share(output: str) -> float:
    """Returns the share of a text that comes after its loop has shown itself."""
    if not (period := loop_period(output)):
        return 0.0
    return max(
        0.0, 1 - (len(without_loop(output)) + max((_REPEATS - 1) * period, _SHORTEST_LOOP)) / len(output)
    )
