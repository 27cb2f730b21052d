"""All that the runner knows of an engine: prompts in, completions out."""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from evaluator.contract.schema import Contract, ScoringContract
from evaluator.errors import InputError
from evaluator.scoring.thinking import Thinking

Task = TypeVar("Task")
Result = TypeVar("Result")
Channel = TypeVar("Channel", covariant=True)
Integers = NDArray[np.int32]
FinishReason = Literal["eos", "stop", "length", "box", "loop", "content_filter"]


class Chat(NamedTuple):
    messages: list[dict[str, str]]
    variables: Mapping[str, Any] = {}  # for the chat template
    prefill: str = ""


Prompt = str | Chat  # text to continue, or a chat to answer


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    finish_reason: FinishReason
    prompt_sha256: str  # of the exact text that the model got
    input_tokens: int | None
    output_tokens: int | None
    mean_logprob: float | None = None
    # An engine that has them gives each token's id, and the offset in the text at which it ends.
    token_ids: Integers | None = None
    token_ends: Integers | None = None
    thinking_tokens: int | None = None  # where a server counts them


class Request(NamedTuple):
    prompt: Prompt
    seed: int | None = None  # When sampling, this is the one source of the output's random numbers.
    max_tokens: int | None = None  # in place of generation.max_new_tokens
    start: Completion | None = None  # an output that a lower limit cut off, to be continued from its tokens


# Yields completions as they end, each with its request's index. Nothing from an earlier call may affect them.
Generate = Callable[[Sequence[Request]], Iterator[list[tuple[int, Completion]]]]


@dataclass(frozen=True)
class Workload:
    """What a run will ask, for an engine to check and to size itself by."""

    source: Path  # Errors name this file.
    contract: Contract
    problems: Mapping[str, str]  # each text by its row id, in the run's order
    prompt_for: Callable[[str], Prompt]


class Conditions(NamedTuple):
    """What a run records of its engine. The fields are named as the keys of run.json are."""

    device: str
    replicas: int
    determinism: str
    environment: dict[str, Any]
    tuning: dict[str, Any]
    end_token_ids: list[int]
    opens_thought: bool | None  # None if the prompt cannot be seen as the model gets it


class EngineKey(NamedTuple):
    """What a sampler needs loaded. The costliest to change comes first."""

    process: Hashable
    settings: Hashable = None
    weights: Hashable = None

    def shares_engine_with(self, other: "EngineKey") -> bool:
        return (self.process, self.settings) == (other.process, other.settings)


class Scheduler(Protocol[Channel]):
    def schedule(
        self, tasks: Sequence[Task], work: Callable[[Task, Channel], Iterator[Result]]
    ) -> Generator[tuple[Result, float], None, None]:
        """Does each task with a channel to one engine, and yields results with the seconds that they add to the run.

        Tasks may run in parallel. One whose engine is lost is begun again, so a result may come twice.
        """


class Sampler(Protocol):
    """One workload's model, ready to be started."""

    @property
    def conditions(self) -> Conditions: ...

    @property
    def window(self) -> int:
        """The number of problems in a window of a continuous run."""

    @property
    def engine_key(self) -> EngineKey: ...

    @property
    def observed(self) -> dict[str, Any]:
        """The keys of run.json that only the first outputs show."""

    def tuned(self, tuning: Mapping[str, Any]) -> "Sampler":
        """Returns the sampler with a stored run's tuning, in place of that for the memory that is free now."""

    def has_same_numerics(self, tuning: Mapping[str, Any]) -> bool:
        """Returns whether a batch or a window gives the same outputs under that tuning as under its own."""

    def sized_for_looks(self, others: Sequence["Sampler"], window: int) -> "Sampler":
        """Returns a sampler that shares the others' engine if it can, in windows of at most `window` problems."""

    def start(self, log: Path, /) -> dict[str, object]:
        """Loads the model if need be, and returns the engine's effective settings."""

    def fits(self, request: Request) -> bool:
        """Returns whether a request's prompt leaves room for a whole output."""

    @property
    def scheduler(self) -> Scheduler[Any]: ...

    def complete(
        self, channel: Any, on_tokens: Callable[[int], None], requests: Sequence[Request]
    ) -> Iterator[list[tuple[int, Completion]]]:
        """Sends requests through a channel that its scheduler gave. `on_tokens` gets counts of new tokens."""


class Exchange(NamedTuple):
    name: str  # for errors
    problem: str
    output: str


class Rewards(NamedTuple):
    scores: list[float]
    tokens: list[int]
    engine: dict[str, Any]  # for the run's record


class OutputTooLong(InputError):
    """A reward model's context cannot hold an output."""


class RewardModel(Protocol):
    def score(self, exchanges: Iterable[Exchange], log: Path, on_tokens: Callable[[int], None], /) -> Rewards:
        """Loads the model in place of any other, and scores each output in fixed batches."""


class Engine(Protocol):
    def in_use(self) -> AbstractContextManager[None]:
        """Surrounds a run, and drops an engine that a failure may have harmed."""

    def environment(self, contract: Contract) -> dict[str, Any]:
        """Returns the environment that a run of this contract would record."""

    def prepare(self, workloads: Sequence[Workload]) -> Sequence[Sampler]:
        """Refuses any workload that could not run, before any weights load."""

    def reward_model(self, contract: ScoringContract) -> RewardModel:
        """Checks the contract's reward model, without loading it."""


def as_prompt(text: str, contract: Contract) -> Prompt:
    prompt = contract.prompt
    if not prompt.chat_template:
        return text + (prompt.prefill or "")
    return Chat(prompt.messages(text), prompt.chat_template_kwargs, prompt.prefill or "")


def thinking_after(sent: str, contract: Contract) -> Thinking:
    """Returns how a contract's outputs begin, given a prompt as the model gets it."""
    return Thinking(contract.scoring.tag_pairs, False, contract.prompt.prefill or "").after(sent)
