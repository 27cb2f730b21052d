"""Finding known problems inside other texts, from hashes alone. Manifests store these, so they may never change.

A fingerprint is `length:anchor:hash` of a problem's normalised UTF-8. The anchor is a short hash of its middle
eight bytes, which is cheap to look for at every place in a text. Only there is the full hash tried.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from evaluator.data.leakage.normalising import normalise

PATTERN = r"^[0-9]{1,9}:[0-9a-f]{5}:[0-9a-f]{16}$"
# Anything shorter turns up inside other problems by chance, so it must be the whole text.
SHORTEST_INSIDE = 20
_ANCHOR_BYTES = 8
_ANCHOR_BITS = 20
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TEXTS_AT_ONCE = 2000


def fingerprint(text: str) -> str:
    plain = _plain(text)
    middle = plain[_anchor_offset(len(plain)) :][:_ANCHOR_BYTES].ljust(_ANCHOR_BYTES)
    return f"{len(plain)}:{_anchors(middle)[0]:05x}:{_digest(plain)}"


def find(
    fingerprints: Sequence[str], texts: Sequence[str], *, inside: bool = True
) -> Iterator[tuple[int, int]]:
    """Yields the index of a text, and of a fingerprint whose problem it is or, with `inside`, contains."""
    by_digest: dict[str, list[int]] = defaultdict(list)
    spans: dict[int, set[tuple[int, int]]] = defaultdict(set)  # by anchor: its offset, and the length
    for index, each in enumerate(fingerprints):
        size, code, digest = each.split(":")
        by_digest[digest].append(index)
        if inside and int(size) >= SHORTEST_INSIDE:
            spans[int(code, 16)].add((_anchor_offset(int(size)), int(size)))
    is_anchor = np.zeros(1 << _ANCHOR_BITS, bool)
    is_anchor[list(spans)] = True

    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        plain = list(map(_plain, texts[first : first + _TEXTS_AT_ONCE]))
        stretches = chain(enumerate(plain), _anchored_stretches(plain, is_anchor, spans))
        found = {(row, digest) for row, stretch in stretches if (digest := _digest(stretch)) in by_digest}
        yield from ((first + row, index) for row, digest in sorted(found) for index in by_digest[digest])


def _anchored_stretches(
    plain: Sequence[bytes], is_anchor: NDArray[np.bool_], spans: Mapping[int, set[tuple[int, int]]]
) -> Iterator[tuple[int, bytes]]:
    """Yields the index of a text, and a stretch of it that has the anchor and length of a known problem."""
    anchors = _anchors(b"".join([*plain, bytes(_ANCHOR_BYTES - 1)]))
    starts = np.cumsum([0, *map(len, plain)])
    places = np.flatnonzero(is_anchor[anchors])
    rows = starts.searchsorted(places, "right") - 1
    in_row = places - starts[rows]
    for row, place, anchor in zip(rows.tolist(), in_row.tolist(), anchors[places].tolist(), strict=True):
        for offset, length in spans[anchor]:
            start = place - offset
            if 0 <= start <= len(plain[row]) - length:
                yield row, plain[row][start : start + length]


def _plain(text: str) -> bytes:
    return normalise(text).encode(errors="replace")


def _digest(plain: bytes) -> str:
    return hashlib.sha256(plain).hexdigest()[:16]


def _anchor_offset(length: int) -> int:
    return max(0, length - _ANCHOR_BYTES) // 2


def _anchors(content: bytes) -> NDArray[np.uint64]:
    """Returns a short hash of the eight bytes that start at each offset."""
    words = np.ndarray(len(content) - _ANCHOR_BYTES + 1, "<u8", content, strides=1)
    return np.asarray(words * _MULTIPLIER >> np.uint64(64 - _ANCHOR_BITS))
