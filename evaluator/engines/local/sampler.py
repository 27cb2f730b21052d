"""A workload on a backend: it tokenizes the requests, and turns the tokens that come back into text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from evaluator.engines.interface import (
    Completion,
    Conditions,
    EngineKey,
    Request,
    Sampler,
    Workload,
    thinking_after,
)
from evaluator.engines.local.backend import (
    Adapter,
    Decoding,
    EngineSettings,
    Finished,
    GenerateTokens,
    OnTokens,
    Sampling,
    TokenOutput,
    TokenRequest,
    Tuning,
)
from evaluator.engines.local.host import Host
from evaluator.engines.local.model.detokenizing import Detokenizer
from evaluator.engines.local.model.prompts import (
    EncodedPrompt,
    Prompts,
    forced_closing,
)
from evaluator.engines.local.model.stop_check import StopCheck, StopRules
from evaluator.engines.local.sizing.memory import has_memory, require_memory
from evaluator.errors import EngineError

# A fixed batch never fills its cache, and a CPU's kernels do not depend on the room that is left over.
_CACHE_SIZES = ("kv_cache_blocks", "kv_cache_bytes", "kv_cache_limit")
_SIZES = (*_CACHE_SIZES, "max_model_len", "max_num_seqs")


class _Start(NamedTuple):
    """The start of an output, which a later request goes on from."""

    token_ids: list[int]
    logprobs: list[float] | None  # of the model's own tokens
    forced: slice | None  # the tokens that closed its thought
    seed: int | None


@dataclass(frozen=True)
class LocalSampler:
    workload: Workload
    prompts: Prompts
    settings: EngineSettings
    environment: dict[str, Any]
    host: Host

    @property
    def conditions(self) -> Conditions:
        settings = self.settings
        if settings.uses_gpu_adapter_kernels and not settings.tuning.batch_invariant:
            determinism = "none"
        elif self.workload.contract.generation.batching == "fixed":
            determinism = "fixed_batches"
        else:
            determinism = "batch_invariant" if settings.tuning.batch_invariant else "fixed_schedule"
        return Conditions(
            device=settings.device,
            replicas=self.host.request.replicas or 1,
            determinism=determinism,
            environment=self.environment,
            tuning=vars(settings.tuning),
            end_token_ids=list(self.prompts.end_token_ids),
            opens_thought=self._stop_rules.thinking.is_opened,
        )

    @property
    def window(self) -> int:
        return self.settings.tuning.window_problems

    @property
    def engine_key(self) -> EngineKey:
        settings = self.settings
        return EngineKey((settings.engine, settings.tuning.batch_invariant), settings, settings.weights)

    @property
    def observed(self) -> dict[str, Any]:
        return {}

    def tuned(self, tuning: Mapping[str, Any]) -> "LocalSampler":
        settings = replace(self.settings, tuning=Tuning(**tuning))
        try:
            require_memory(settings, settings.tuning.kv_cache_bytes)
        except EngineError as error:
            raise EngineError(
                f"{error} A stored run keeps its cache; --fresh sizes a new run anew."
            ) from error
        return replace(self, settings=settings)

    def has_same_numerics(self, tuning: Mapping[str, Any]) -> bool:
        own = vars(self.settings.tuning)
        return self.conditions.determinism != "none" and all(
            value == tuning.get(key) for key, value in own.items() if key not in self._harmless_sizes
        )

    def sized_for_looks(self, others: Sequence[Sampler], window: int) -> "LocalSampler":
        def with_tuning(settings: EngineSettings, **keys: Any) -> EngineSettings:
            return replace(settings, tuning=replace(settings.tuning, **keys))

        own = self.settings
        sizes = _SIZES if self.window else self._harmless_sizes
        blank = dict.fromkeys(sizes, 0)
        alike = [
            each.settings.tuning
            for each in (self, *others)
            if isinstance(each, LocalSampler)
            and with_tuning(each.settings, **blank) == with_tuning(own, **blank)
        ]
        shared = with_tuning(own, **{key: max(getattr(each, key) for each in alike) for key in sizes})
        settings = with_tuning(
            shared if has_memory(shared) else own, window_problems=min(self.window, window)
        )
        return replace(self, settings=settings)

    @property
    def _harmless_sizes(self) -> tuple[str, ...]:
        return () if self.window else _SIZES if self.settings.device == "cpu" else _CACHE_SIZES

    def start(self, log: Path) -> dict[str, object]:
        return self.host.use(self.settings, self._decoding, log)

    def fits(self, request: Request) -> bool:
        room = self.settings.tuning.max_model_len - self._limit(request)
        return len(self.prompts.encoded(request.prompt).token_ids) <= room

    @property
    def scheduler(self) -> Host:
        return self.host

    def complete(
        self, channel: GenerateTokens, on_tokens: OnTokens, requests: Sequence[Request]
    ) -> Iterator[list[tuple[int, Completion]]]:
        def backend(asked: Sequence[TokenRequest]) -> Iterator[Finished]:
            for step in channel(asked):
                if isinstance(step, int):
                    on_tokens(step)
                else:
                    yield step

        prompts = [self.prompts.encoded(request.prompt) for request in requests]
        starts = {
            index: self._stored_start(prompts[index], request.start, request.seed)
            for index, request in enumerate(requests)
            if request.start
        }
        new = [index for index in range(len(requests)) if index not in starts]
        asked = [
            TokenRequest(prompts[at].token_ids, requests[at].seed, requests[at].max_tokens) for at in new
        ]
        if asked:
            for finished in backend(asked):
                done = []
                for index, output in ((new[place], output) for place, output in finished):
                    completion = self._completion(prompts[index], output)
                    if closing := self._closing_at_budget(completion, requests[index]):
                        starts[index] = self._closed_thought(output, closing, requests[index].seed)
                    else:
                        done.append((index, completion))
                if done:
                    yield done
        if starts:
            yield from self._continued(backend, requests, prompts, starts)

    def _continued(
        self,
        backend: Callable[[Sequence[TokenRequest]], Iterator[Finished]],
        requests: Sequence[Request],
        prompts: Sequence[EncodedPrompt],
        starts: Mapping[int, _Start],
    ) -> Iterator[list[tuple[int, Completion]]]:
        """Continues outputs from their starts, in a call of their own."""
        order = sorted(starts)
        asked = [
            TokenRequest(
                [*prompts[index].token_ids, *ids], seed, self._limit(requests[index]) - len(ids), len(ids)
            )
            for index, (ids, _, _, seed) in sorted(starts.items())
        ]

        def completed(index: int, rest: TokenOutput) -> tuple[int, Completion]:
            ids, logprobs, forced, _ = starts[index]
            whole = TokenOutput(ids + rest.token_ids, logprobs and rest.logprobs and logprobs + rest.logprobs)
            return index, self._completion(prompts[index], whole, forced)

        for finished in backend(asked):
            yield [completed(order[place], rest) for place, rest in finished]

    def _closed_thought(self, output: TokenOutput, closing: list[int], seed: int | None) -> _Start:
        budget = self._stop_rules.thinking_budget or 0
        return _Start(
            output.token_ids[:budget] + closing,
            output.logprobs and output.logprobs[:budget],
            slice(budget, budget + len(closing)),
            None if seed is None else seed + 1,
        )

    def _stored_start(self, prompt: EncodedPrompt, stored: Completion, seed: int | None) -> _Start:
        """Puts back the tokens that closed its thought, if any did. They were stored as input."""
        assert stored.token_ids is not None
        ids = stored.token_ids.tolist()
        budget = self._stop_rules.thinking_budget
        forced = None
        logprobs = None if stored.mean_logprob is None else [stored.mean_logprob] * len(ids)
        if budget and stored.input_tokens != len(prompt.token_ids):
            tags = self._stop_rules.thinking.open_tags(self.prompts.tokenizer.decode(ids[:budget]))
            ids[budget:budget] = closing = forced_closing(tags, self.prompts.tokenizer)
            forced = slice(budget, budget + len(closing))
        return _Start(ids, logprobs, forced, seed)

    def _closing_at_budget(self, completion: Completion, request: Request) -> list[int]:
        """Returns the tokens that close an output's thought, if that is open at the budget and they leave room."""
        _, _, thinking, budget = self._stop_rules
        ends = completion.token_ends
        if budget is None or ends is None or len(ends) < budget + (completion.finish_reason != "length"):
            return []
        thought = completion.text[: ends[budget - 1]]
        closing = forced_closing(thinking.open_tags(thought), self.prompts.tokenizer)
        return (
            closing
            if thinking.split(thought)[0] == "unclosed" and self._limit(request) > budget + len(closing)
            else []
        )

    def _completion(
        self, prompt: EncodedPrompt, output: TokenOutput, forced: slice | None = None
    ) -> Completion:
        """Turns generated tokens into a completion. The `forced` tokens stand in the text, and count as input."""
        text, finish_reason, ids, ends = self._detokenizer.read(output.token_ids)
        spent = len(prompt.token_ids)
        if forced:
            ids = np.delete(ids, forced)
            ends = np.delete(ends, forced)
            spent = spent + forced.stop - forced.start
        mean_logprob = None if output.logprobs is None else fmean(output.logprobs[: len(ids)])
        return Completion(text, finish_reason, prompt.sha256, spent, len(ids), mean_logprob, ids, ends)

    def _limit(self, request: Request) -> int:
        return request.max_tokens or self.workload.contract.generation.max_new_tokens

    @cached_property
    def _stop_rules(self) -> StopRules:
        contract = self.workload.contract
        sent = self.prompts.tokenizer.as_sent(self.workload.prompt_for("x"))
        generation = contract.generation
        return StopRules(
            generation.stop, generation.stop_after, thinking_after(sent, contract), generation.thinking_budget
        )

    @cached_property
    def _detokenizer(self) -> Detokenizer:
        prompts = self.prompts
        return Detokenizer(
            prompts.tokenizer, prompts.facts.vocabulary_size, prompts.end_token_ids, self._stop_rules
        )

    @property
    def _decoding(self) -> Decoding:
        contract = self.workload.contract
        model = contract.model
        generation = contract.generation
        top_k = min(generation.top_k or 0, self.prompts.facts.vocabulary_size)
        return Decoding(
            generation.max_new_tokens,
            self.prompts.end_token_ids,
            StopCheck(self.prompts.tokenizer, self._stop_rules)
            if generation.stop or generation.stop_after or generation.thinking_budget
            else None,
            Sampling(generation.temperature, generation.top_p, top_k, generation.min_p)
            if generation.temperature and generation.top_p
            else None,
            contract.needs_logprobs,
            Adapter(model.adapter, str(model.adapter_revision)) if model.adapter else None,
            generation.penalties,
        )
