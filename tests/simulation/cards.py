"""The cards, and the one that this process has been given."""

import json
import os
from typing import NamedTuple

GIB = 1 << 30


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    gib: float
    processors: int


CARDS = {
    "h100": Card("NVIDIA H100 80GB HBM3", (9, 0), 79.2, 132),
    "4090": Card("NVIDIA GeForce RTX 4090", (8, 9), 23.5, 128),
    "3060": Card("NVIDIA GeForce RTX 3060", (8, 6), 11.6, 28),
    "t4": Card("Tesla T4", (7, 5), 14.6, 40),
}


def card():
    return CARDS[os.environ["SIMULATED_CARD"]]


def free_and_total(device=0):
    """SIMULATED_FREE_GIB lists what a neighbour has left free on each card."""
    left = json.loads(os.environ.get("SIMULATED_FREE_GIB", "[]"))
    index = int(str(device).rpartition(":")[2])
    return int(GIB * (left[index] if index < len(left) else card().gib - 0.5)), int(GIB * card().gib)
