"""A workload's prompts as token ids, checked against the tokenizer and the model's context."""

from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from operator import sub
from typing import NamedTuple

from evaluator.contract.templates import fill
from evaluator.engines.interface import Chat, Prompt, Workload, as_prompt, thinking_after
from evaluator.engines.local.model.facts import ModelFacts
from evaluator.engines.local.model.tokenizer import Tokenizer
from evaluator.engines.local.sizing.cache_size import power_of_two
from evaluator.errors import InputError
from evaluator.scoring.thinking import Tags
from evaluator.util.hashing import text_sha256

_TEMPLATE_ALLOWANCE = 256
_ENCODED_AT_ONCE = 1024
# An output put into a prompt can take more tokens than it was made of: a stray byte becomes three.
_TOKENS_WHEN_READ_BACK = 3


class EncodedPrompt(NamedTuple):
    sha256: str
    token_ids: Sequence[int]


@dataclass(frozen=True)
class Prompts:
    tokenizer: Tokenizer
    facts: ModelFacts
    lengths: list[int]  # of each problem's first prompt
    room: list[int]  # the most tokens that a sequence of each problem can reach
    padding: int  # the part of each room that only rounds it up
    known: dict[str, EncodedPrompt]  # The first prompts are kept by a hash, as their texts can be large.
    is_chat: bool = False

    @property
    def end_token_ids(self) -> tuple[int, ...]:
        """The end tokens of the config and of the tokenizer, and in a chat the one that ends a turn."""
        known = self.tokenizer.end_token_ids | self.facts.end_token_ids
        known |= self.tokenizer.end_of_turn_ids if self.is_chat else set()
        return tuple(sorted(token for token in known if 0 <= token < self.facts.vocabulary_size))

    def encoded(self, prompt: Prompt) -> EncodedPrompt:
        return self.known.get(_key(prompt)) or _encode(self.tokenizer, [prompt])[0]


def prepare_prompts(workload: Workload, tokenizer: Tokenizer, facts: ModelFacts) -> Prompts:
    first_rows: dict[str, str] = {}  # Copies of a problem are encoded once.
    for row_id, text in workload.problems.items():
        first_rows.setdefault(text, row_id)
    problems = list(first_rows.items())
    _check_template(workload, tokenizer)

    def encode_from(start: int) -> list[tuple[str, EncodedPrompt]]:
        texts, row_ids = zip(*problems[start : start + _ENCODED_AT_ONCE], strict=True)
        prompts = list(map(workload.prompt_for, texts))
        return list(zip(map(_key, prompts), _encode(tokenizer, prompts, row_ids), strict=True))

    with ThreadPoolExecutor(2) as threads:  # One keeps the tokenizer busy while the other is in Python.
        encoded = [
            each
            for block in threads.map(encode_from, range(0, len(problems), _ENCODED_AT_ONCE))
            for each in block
        ]
    length_of = {text: len(prompt.token_ids) for text, (_, prompt) in zip(first_rows, encoded, strict=True)}
    lengths = [length_of[text] for text in workload.problems.values()]
    _require_fit(workload, lengths, facts.context_length)
    room = _room(workload, lengths, tokenizer, facts.context_length)
    contract = workload.contract
    padding = min(map(sub, room, lengths)) - contract.generation.max_new_tokens
    return Prompts(
        tokenizer,
        facts,
        lengths,
        room,
        0 if contract.strategy.rounds else padding,
        dict(encoded),
        contract.prompt.chat_template,
    )


def forced_closing(tags: Tags, tokenizer: Tokenizer) -> list[int]:
    """Returns the tokens that end a thought at its budget."""
    return tokenizer.encode([tags.forced_closing], special_tokens=False)[0]


def _check_template(workload: Workload, tokenizer: Tokenizer) -> None:
    prompt = workload.contract.prompt
    generation = workload.contract.generation
    sent = tokenizer.as_sent(workload.prompt_for("x"))
    if tokenizer.as_sent(workload.prompt_for("y")) == sent:
        raise InputError(
            f"{workload.source}: the model's chat template drops the problem. "
            "Give the model a template that takes plain text, or pass --set prompt.chat_template=false."
        )
    if prompt.system and isinstance(chat := workload.prompt_for("x"), Chat):
        told = [each | {"content": "?"} if each["role"] == "system" else each for each in chat.messages]
        if prompt.system.strip() not in sent and tokenizer.as_sent(chat._replace(messages=told)) == sent:
            raise InputError(
                f"{workload.source}: the model's chat template drops prompt.system. "
                "Move its text into prompt.template."
            )
    if unread := [name for name in prompt.chat_template_kwargs if not tokenizer.template_reads(name)]:
        raise InputError(
            f"{workload.source}: the model's chat template never reads prompt.chat_template_kwargs.{unread[0]}. "
            "Correct it, or clear them all with --set 'prompt.chat_template_kwargs={}'."
        )
    most = (
        generation.max_new_tokens
        - len(forced_closing(thinking_after(sent, workload.contract).open_tags(""), tokenizer))
        - 1
    )
    if generation.thinking_budget and generation.thinking_budget > most:
        raise InputError(
            f"{workload.source}: generation.thinking_budget leaves no room to close the thought and reply. "
            f"Raise generation.max_new_tokens by {generation.thinking_budget - most} or more."
        )


def _key(prompt: Prompt) -> str:
    return text_sha256(str(prompt))


def _encode(
    tokenizer: Tokenizer, prompts: Sequence[Prompt], row_ids: Sequence[str] = ()
) -> list[EncodedPrompt]:
    """Tokenizes prompts. Given their rows, it refuses one that the model would not get as it is written."""
    sent = list(map(tokenizer.as_sent, prompts))
    encoded = tokenizer.encode(
        sent, special_tokens=isinstance(prompts[0], str)
    )  # A chat template has its own.
    if row_ids and (garbled := tokenizer.first_garbled(sent, encoded)):
        index, meant, got = garbled
        raise InputError(
            f"model.id: the tokenizer in {tokenizer.folder} garbles the prompt of row {row_ids[index]}: {meant!r} "
            f"reaches the model as {got!r}. Put the model's original tokenizer.json there, or reword the text if "
            "the model has no token for it."
        )
    return [
        EncodedPrompt(text_sha256(text), array("i", ids)) for text, ids in zip(sent, encoded, strict=True)
    ]


def _room(workload: Workload, lengths: list[int], tokenizer: Tokenizer, context: int | None) -> list[int]:
    """Returns the most tokens that each problem's sequence can reach.

    The template is rounded up, so that contracts that differ only in a short prompt ask for the same engine.
    """
    strategy = workload.contract.strategy
    new_tokens = workload.contract.generation.max_new_tokens
    template = len(_encode(tokenizer, [workload.prompt_for("x")])[0].token_ids)
    allowance = power_of_two(max(template, _TEMPLATE_ALLOWANCE)) - template + new_tokens
    room = [min(length + allowance, context or length + allowance) for length in lengths]
    for later in filter(None, (strategy.critique_template, strategy.revise_template)):
        outputs = later.count("{draft}") + later.count("{critique}")
        longest = max(new_tokens, strategy.critique_max_new_tokens or 0)
        spare = _TEMPLATE_ALLOWANCE + longest * (1 + outputs * _TOKENS_WHEN_READ_BACK)
        asked = [
            as_prompt(fill(later, problem=text), workload.contract) for text in workload.problems.values()
        ]
        prompts = _encode(tokenizer, asked, list(workload.problems))
        needed = (len(prompt.token_ids) + spare for prompt in prompts)
        room = [max(first, min(then, context or then)) for first, then in zip(room, needed, strict=True)]
    return room


def _require_fit(workload: Workload, lengths: list[int], context: int | None) -> None:
    new_tokens = workload.contract.generation.max_new_tokens
    longest = max(lengths)
    if context is None or longest + new_tokens <= context:
        return
    count = sum(length + new_tokens > context for length in lengths)
    remedy = (
        f"Lower generation.max_new_tokens to {context - longest}, or shorten"
        if longest < context
        else "Shorten"
    )
    raise InputError(
        f"{workload.source}: row {list(workload.problems)[lengths.index(longest)]} does not fit the model's context of "
        f"{context} tokens: its prompt has {longest}, and generation.max_new_tokens is {new_tokens} "
        f"({count} of {len(lengths)} rows do not fit). {remedy} the prompt."
    )
