"""A plan's prompts as the model will get them."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from evaluator.engines.model_facts import ModelFacts, read_facts
from evaluator.engines.model_files import fetch_description
from evaluator.engines.tokenizer import Tokenizer
from evaluator.engines.tuning import round_up
from evaluator.errors import InputError
from evaluator.hashing import text_sha256
from evaluator.runner.plan import Plan

_TEMPLATE_ALLOWANCE = 128
_ENCODED_AT_ONCE = 1024


@dataclass(frozen=True)
class Prompts:
    first_text: str
    hashes: list[str]
    token_ids: list[Sequence[int]]
    # The most tokens that each sequence can reach. The template is rounded up, so that
    # contracts that differ only in a short prompt ask for the same engine.
    room: list[int]
    tokenizer: Tokenizer
    facts: ModelFacts

    @property
    def end_token_ids(self) -> tuple[int, ...]:
        """A base model can end on its config's token while its tokenizer names another."""
        known = self.tokenizer.end_token_ids | self.facts.end_token_ids
        return tuple(sorted(token for token in known if 0 <= token < self.facts.vocabulary_size))


def prepare_prompts(plan: Plan) -> Prompts:
    prompt = plan.contract.prompt
    folder = fetch_description(plan.contract.model)
    tokenizer = Tokenizer(folder)
    facts = read_facts(folder)

    def render(problem: str) -> str:
        return tokenizer.as_chat(prompt.render(problem)) if prompt.chat_template else prompt.render(problem)

    def encode(texts: list[str]) -> list[list[int]]:
        return tokenizer.encode(
            texts, special_tokens=not prompt.chat_template
        )  # A chat template has its own.

    hashes: list[str] = []
    token_ids: list[Sequence[int]] = []
    for start in range(0, len(plan.problems), _ENCODED_AT_ONCE):
        texts = [render(problem.text) for problem in plan.problems[start : start + _ENCODED_AT_ONCE]]
        hashes += map(text_sha256, texts)
        token_ids += (array("i", ids) for ids in encode(texts))
    lengths = [len(ids) for ids in token_ids]
    _require_fit(plan, lengths, facts.context_length)

    template = len(encode([render("x")])[0])
    spare = round_up(template, _TEMPLATE_ALLOWANCE) - template + plan.contract.generation.max_new_tokens
    room = [length + spare for length in lengths]
    return Prompts(render(plan.problems[0].text), hashes, token_ids, room, tokenizer, facts)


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
