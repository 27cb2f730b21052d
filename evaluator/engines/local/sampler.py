"""A workload on a backend: it tokenizes the requests, and turns the tokens that come back into text."""

from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

from evaluator.engines.interface import (
    Completion,
    Conditions,
    Generate,
    Prompt,
    Request,
    Result,
    Task,
    Workload,
)
from evaluator.engines.local.backend import (
    Adapter,
    Decoding,
    EngineSettings,
    GenerateTokens,
    OnTokens,
    Sampling,
    TokenOutput,
    TokenRequest,
    Tuning,
)
from evaluator.engines.local.detokenizing import Detokenizer
from evaluator.engines.local.host import Host
from evaluator.engines.local.memory import require_memory
from evaluator.engines.local.prompts import EncodedPrompt, GarbledPrompt, Prompts, prepare_prompts
from evaluator.engines.local.stop_check import StopCheck, StopRules
from evaluator.engines.local.tokenizer import Tokenizer
from evaluator.errors import EngineError, InputError
from evaluator.scoring.stopping import opens_thought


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
            opens_thought=self._stop_rules.in_thought,
        )

    @property
    def window(self) -> int:
        return self.settings.tuning.window_problems

    @property
    def sharing(self) -> tuple[Hashable, ...]:
        settings = self.settings
        return (settings.engine, settings.tuning.batch_invariant), settings, settings.weights

    def tuned(self, tuning: Mapping[str, Any]) -> "LocalSampler":
        settings, prompts = replace(self.settings, tuning=Tuning(**tuning)), self.prompts
        try:
            require_memory(settings, settings.tuning.kv_cache_bytes)
        except EngineError as error:
            raise EngineError(
                f"{error} A stored run keeps its cache; --fresh sizes a new run anew."
            ) from error
        if not settings.tuning.reads_tokenizer_file:
            tokenizer = Tokenizer(prompts.tokenizer.folder, from_file=False)
            try:
                prompts = prepare_prompts(self.workload, tokenizer, prompts.facts)
            except GarbledPrompt as error:
                raise InputError(
                    f"this run was made with a tokenizer that {error.finding}. Run its contract again, with --fresh."
                ) from error
        return replace(self, prompts=prompts, settings=settings)

    def start(self, log: Path) -> dict[str, object]:
        return self.host.use(self.settings, self._decoding, log)

    def fits(self, prompt: Prompt) -> bool:
        room = self.settings.tuning.max_model_len - self.workload.contract.generation.max_new_tokens
        return len(self.prompts.encoded(prompt).token_ids) <= room

    def each(
        self, tasks: Sequence[Task], work: Callable[[Task, Generate], Iterator[Result]], on_tokens: OnTokens
    ) -> Generator[tuple[Result, float], None, None]:
        return self.host.each(
            tasks, lambda task, backend: work(task, partial(self._generate, backend)), on_tokens
        )

    def _generate(
        self, backend: GenerateTokens, requests: Sequence[Request]
    ) -> Iterator[list[tuple[int, Completion]]]:
        prompts = [self.prompts.encoded(request.prompt) for request in requests]
        asked = [
            TokenRequest(prompt.token_ids, request.seed)
            for prompt, request in zip(prompts, requests, strict=True)
        ]
        for finished in backend(asked):
            yield [(index, self._completion(prompts[index], output)) for index, output in finished]

    def _completion(self, prompt: EncodedPrompt, output: TokenOutput) -> Completion:
        text, finish_reason, ids, ends = self._detokenizer.read(output.token_ids)
        mean_logprob = None if output.logprobs is None else fmean(output.logprobs[: len(ids)])
        return Completion(
            text, finish_reason, prompt.sha256, len(prompt.token_ids), len(ids), mean_logprob, ids, ends
        )

    @cached_property
    def _stop_rules(self) -> StopRules:
        generation, prompt = self.workload.contract.generation, self.workload.prompt_for("x")
        return StopRules(
            generation.stop, generation.stop_after, opens_thought(self.prompts.tokenizer.as_sent(prompt))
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
            if generation.stop or generation.stop_after
            else None,
            Sampling(generation.temperature, generation.top_p, top_k)
            if generation.temperature and generation.top_p
            else None,
            contract.needs_logprobs,
            Adapter(model.adapter, str(model.adapter_revision)) if model.adapter else None,
        )
