"""A workload on a backend: it tokenizes the requests, and turns the tokens that come back into text."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from evaluator.engines.interface import (
    Completion,
    Conditions,
    Request,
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
from evaluator.engines.local.sizing.memory import require_memory
from evaluator.errors import EngineError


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
    def sharing(self) -> tuple[Hashable, ...]:
        settings = self.settings
        return (settings.engine, settings.tuning.batch_invariant), settings, settings.weights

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

    def start(self, log: Path) -> dict[str, object]:
        return self.host.use(self.settings, self._decoding, log)

    def fits(self, request: Request) -> bool:
        room = self.settings.tuning.max_model_len - self._limit(request)
        return len(self.prompts.encoded(request.prompt).token_ids) <= room

    @property
    def scheduler(self) -> Host:
        return self.host

    def generate(
        self, channel: GenerateTokens, on_tokens: OnTokens, requests: Sequence[Request]
    ) -> Iterator[list[tuple[int, Completion]]]:
        def backend(asked: Sequence[TokenRequest]) -> Iterator[Finished]:
            for step in channel(asked):
                if isinstance(step, int):
                    on_tokens(step)
                else:
                    yield step

        prompts = [self.prompts.encoded(request.prompt) for request in requests]
        asked = [
            TokenRequest(prompt.token_ids, request.seed, request.max_tokens)
            for prompt, request in zip(prompts, requests, strict=True)
        ]
        thoughts: dict[int, TokenOutput] = {}  # Each is cut at the budget, and ends in its forced closing.
        for finished in backend(asked):
            done = []
            for index, output in finished:
                completion = self._completion(prompts[index], output)
                if closing := self._closing_at_budget(completion, requests[index]):
                    thoughts[index] = output._replace(
                        token_ids=output.token_ids[: self._stop_rules.thinking_budget] + closing
                    )
                else:
                    done.append((index, completion))
            if done:
                yield done
        if thoughts:
            yield from self._replies(backend, requests, prompts, thoughts)

    def _replies(
        self,
        backend: Callable[[Sequence[TokenRequest]], Iterator[Finished]],
        requests: Sequence[Request],
        prompts: Sequence[EncodedPrompt],
        thoughts: Mapping[int, TokenOutput],
    ) -> Iterator[list[tuple[int, Completion]]]:
        """Closes the thoughts at their budget, and has them answered in a call of their own."""
        budget, order = self._stop_rules.thinking_budget or 0, sorted(thoughts)
        starts = {index: thoughts[index].token_ids for index in order}
        asked = [
            TokenRequest(
                [*prompts[index].token_ids, *start],
                None if (seed := requests[index].seed) is None else seed + 1,
                self._limit(requests[index]) - len(start),
                len(start),
            )
            for index, start in starts.items()
        ]

        def completed(index: int, reply: TokenOutput) -> tuple[int, Completion]:
            logprobs = reply.logprobs and (thoughts[index].logprobs or [])[:budget] + reply.logprobs
            whole = TokenOutput(starts[index] + reply.token_ids, logprobs)
            return index, self._completion(prompts[index], whole, slice(budget, len(starts[index])))

        for finished in backend(asked):
            yield [completed(order[position], reply) for position, reply in finished]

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
        """The `forced` tokens stand in the text, and count as input."""
        text, finish_reason, ids, ends = self._detokenizer.read(output.token_ids)
        spent = len(prompt.token_ids)
        if forced:
            ids, ends, spent = (
                np.delete(ids, forced),
                np.delete(ends, forced),
                spent + forced.stop - forced.start,
            )
        mean_logprob = None if output.logprobs is None else fmean(output.logprobs[: len(ids)])
        return Completion(text, finish_reason, prompt.sha256, spent, len(ids), mean_logprob, ids, ends)

    def _limit(self, request: Request) -> int:
        return request.max_tokens or self.workload.contract.generation.max_new_tokens

    @cached_property
    def _stop_rules(self) -> StopRules:
        contract, sent = self.workload.contract, self.prompts.tokenizer.as_sent(self.workload.prompt_for("x"))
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
        model, generation = contract.model, contract.generation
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
