"""What a method asks of the model, and what it gets back."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from evaluator.contract.schema import Generation
from evaluator.engines.interface import Completion
from evaluator.util.hashing import text_sha256


class Question(NamedTuple):
    text: str
    copy: int = 0  # how many earlier problems of the run have the same text


@dataclass(frozen=True, slots=True)
class Call:
    completion: Completion
    sample: int = 0
    call_index: int = 0
    role: Literal["answer", "critique", "revision"] = "answer"
    kept: bool | None = None  # whether a refinement took it as its draft
    score: float | None = None  # by which it did


@dataclass(frozen=True, slots=True)
class Attempt:
    """Every call made for one problem, in order."""

    calls: list[Call]
    refinement_end: Literal["rounds_done", "context_full"] | None = None


Attempts = dict[int, Attempt]  # by the problem's position


def seed_for(
    generation: Generation, question: Question, sample: int, call_index: int, start: Completion | None = None
) -> int | None:
    """Returns a call's own seed, in which batch, order and restarts have no part. A greedy call has none.

    The rest of an output gets another seed than its `start` had, or it would repeat the same random numbers.
    """
    if not generation.do_sample:
        return None
    call = f"{generation.seed}:{text_sha256(question.text)}:{sample}:{call_index}"
    call += f":{question.copy}" if question.copy else ""
    return int(text_sha256(f"{call}+{start.output_tokens}" if start else call)[:15], 16)
