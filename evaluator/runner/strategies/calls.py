"""What a method asks of the model, and what it gets back."""

from dataclasses import dataclass
from typing import Literal

from evaluator.contract.schema import Generation
from evaluator.engines.interface import Completion
from evaluator.hashing import text_sha256


@dataclass(frozen=True, slots=True)
class Call:
    completion: Completion
    sample: int = 0
    call_index: int = 0
    role: Literal["answer", "critique", "revision"] = "answer"
    kept: bool | None = None  # whether a refinement took it as its draft


@dataclass(frozen=True, slots=True)
class Attempt:
    """Every call made for one problem, in order."""

    calls: list[Call]
    refinement_end: Literal["rounds_done", "context_full"] | None = None


Attempts = dict[int, Attempt]  # by the problem's position


def seed_for(generation: Generation, problem: str, sample: int, call_index: int) -> int | None:
    """Returns a call's own seed, in which batch, order and restarts have no part. A greedy call has none."""
    if not generation.do_sample:
        return None
    return int(text_sha256(f"{generation.seed}:{text_sha256(problem)}:{sample}:{call_index}")[:15], 16)
