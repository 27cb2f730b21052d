"""A plan's prompts as the model will get them."""

from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

from evaluator.contract.templates import fill
from evaluator.data.problems import Problem
from evaluator.engines.model_facts import ModelFacts
from evaluator.engines.tokenizer import Tokenizer
from evaluator.engines.tuning import round_up
from evaluator.errors import InputError
from evaluator.hashing import text_sha256
from evaluator.runner.plan import Plan
from evaluator.runner.strategies.calls import EncodedPrompt

_TEMPLATE_ALLOWANCE = 128
_ENCODED_AT_ONCE = 1024
# An output put into a prompt can take more tokens than it was made of: a stray byte becomes three.
_TOKENS_WHEN_READ_BACK = 3


@dataclass(frozen=True)
class Encoder:
    tokenizer: Tokenizer
    is_chat: bool

    def as_sent(self, text: str) -> str:
        return self.tokenizer.as_chat(text) if self.is_chat else text

    def __call__(self, texts: list[str], rows: Sequence[Problem] = ()) -> list[EncodedPrompt]:
        """With the rows that the texts ask, it refuses a text that the model would not get as it is written."""
        sent = list(map(self.as_sent, texts))
        encoded = self.tokenizer.encode(sent, special_tokens=not self.is_chat)  # A chat template has its own.
        if rows and (garbled := self.tokenizer.first_garbled(sent, encoded)):
            index, meant, got = garbled
            raise InputError(
                f"model.id: the tokenizer in {self.tokenizer.folder} garbles the prompt of row "
                f"{rows[index].row_id}: {meant!r} reaches the model as {got!r}. Put the model's original "
                "tokenizer.json there, or reword the text if the model has no token for it."
            )
        return [
            EncodedPrompt(text_sha256(text), array("i", ids)) for text, ids in zip(sent, encoded, strict=True)
        ]


@dataclass(frozen=True)
class Prompts:
    encoded: list[EncodedPrompt]
    room: list[int]  # the most tokens that a sequence of each problem can reach
    encoder: Encoder
    facts: ModelFacts

    @property
    def end_token_ids(self) -> tuple[int, ...]:
        """A base model can end on its config's token while its tokenizer names another."""
        known = self.encoder.tokenizer.end_token_ids | self.facts.end_token_ids
        return tuple(sorted(token for token in known if 0 <= token < self.facts.vocabulary_size))


def prepare_prompts(plan: Plan, tokenizer: Tokenizer, facts: ModelFacts) -> Prompts:
    encoder = Encoder(tokenizer, plan.contract.prompt.chat_template)

    def encode_from(start: int) -> list[EncodedPrompt]:
        rows = plan.problems[start : start + _ENCODED_AT_ONCE]
        return encoder([plan.render(problem.text) for problem in rows], rows)

    with ThreadPoolExecutor(2) as threads:  # One keeps the tokenizer busy while the other is in Python.
        encoded = list(
            chain.from_iterable(threads.map(encode_from, range(0, len(plan.problems), _ENCODED_AT_ONCE)))
        )
    lengths = [len(prompt.token_ids) for prompt in encoded]
    _require_fit(plan, lengths, facts.context_length)
    return Prompts(encoded, _room(plan, lengths, encoder, facts.context_length), encoder, facts)


def _room(plan: Plan, lengths: list[int], encoder: Encoder, context: int | None) -> list[int]:
    """The template is rounded up, so that contracts that differ only in a short prompt ask for the same engine."""
    strategy, new_tokens = plan.contract.strategy, plan.contract.generation.max_new_tokens
    template = len(encoder([plan.render("x")])[0].token_ids)
    room = [length - template + round_up(template, _TEMPLATE_ALLOWANCE) + new_tokens for length in lengths]
    for later in filter(None, (strategy.critique_template, strategy.revise_template)):
        outputs = later.count("{draft}") + later.count("{critique}")
        spare = _TEMPLATE_ALLOWANCE + new_tokens * (1 + outputs * _TOKENS_WHEN_READ_BACK)
        prompts = encoder([fill(later, problem=problem.text) for problem in plan.problems], plan.problems)
        needed = (len(prompt.token_ids) + spare for prompt in prompts)
        room = [max(first, min(then, context or then)) for first, then in zip(room, needed, strict=True)]
    return room


def _require_fit(plan: Plan, lengths: list[int], context: int | None) -> None:
    new_tokens, longest = plan.contract.generation.max_new_tokens, max(lengths)
    if context is None or longest + new_tokens <= context:
        return
    count = sum(length + new_tokens > context for length in lengths)
    remedy = (
        f"Lower generation.max_new_tokens to {context - longest}, or shorten"
        if longest < context
        else "Shorten"
    )
    raise InputError(
        f"{plan.path}: row {plan.problems[lengths.index(longest)].row_id} does not fit the model's context of "
        f"{context} tokens: its prompt has {longest}, and generation.max_new_tokens is {new_tokens} "
        f"({count} of {len(lengths)} rows do not fit). {remedy} the prompt."
    )
