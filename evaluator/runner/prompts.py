"""A plan's prompts as the model will get them."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from evaluator.engines.model_facts import ModelFacts, read_facts
from evaluator.engines.model_files import fetch_description
from evaluator.engines.sizing import round_up
from evaluator.engines.tokenizer import Tokenizer
from evaluator.errors import InputError
from evaluator.runner.plan import Plan

_TEMPLATE_ALLOWANCE = 128
_ENCODED_AT_ONCE = 1024


@dataclass(frozen=True)
class Prompts:
    texts: list[str]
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
    texts = [prompt.render(problem.text) for problem in plan.problems]
    if prompt.chat_template:
        texts = [tokenizer.as_chat(text) for text in texts]

    token_ids: list[Sequence[int]] = []
    bare: list[int] = []
    for start in range(0, len(texts), _ENCODED_AT_ONCE):
        chunk = slice(start, start + _ENCODED_AT_ONCE)
        # A chat template writes its own start token.
        token_ids += (
            array("i", ids) for ids in tokenizer.encode(texts[chunk], special_tokens=not prompt.chat_template)
        )
        bare += map(
            len, tokenizer.encode([problem.text for problem in plan.problems[chunk]], special_tokens=False)
        )
    lengths = [len(ids) for ids in token_ids]
    _require_fit(plan, lengths, facts.context_length)

    template = max(1, *(whole - problem for whole, problem in zip(lengths, bare, strict=True)))
    beside_problem = round_up(template, _TEMPLATE_ALLOWANCE) + plan.contract.generation.max_new_tokens
    return Prompts(texts, token_ids, [length + beside_problem for length in bare], tokenizer, facts)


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
