"""What a method asks of the model, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from evaluator.engines.completion import Completion
from evaluator.engines.protocol import Output, Request
from evaluator.hashing import text_sha256


class EncodedPrompt(NamedTuple):
    sha256: str
    token_ids: Sequence[int]


class Question(NamedTuple):
    """A problem without its answer."""

    text: str
    prompt: EncodedPrompt


@dataclass(frozen=True, slots=True)
class Call:
    prompt: EncodedPrompt
    output: Output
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


def request_for(
    question: Question, prompt: EncodedPrompt, seed: int | None, sample: int, call_index: int
) -> Request:
    """`seed` is the contract's, or None when greedy. Batch, order and restarts have no part in the result."""
    if seed is None:
        return Request(prompt.token_ids)
    digest = text_sha256(f"{seed}:{text_sha256(question.text)}:{sample}:{call_index}")
    return Request(prompt.token_ids, int(digest[:15], 16))


def mean_logprob(output: Output, completion: Completion) -> float | None:
    """Over the stored tokens, an end token included."""
    return None if output.logprobs is None else fmean(output.logprobs[: len(completion.token_ids)])
