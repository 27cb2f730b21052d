"""vLLM's CPU worker, with fused norms, and able to reload and widen weights. vLLM imports it by name."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import torch
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead
from vllm.v1.outputs import SamplerOutput
from vllm.v1.sample.rejection_sampler import PLACEHOLDER_TOKEN_ID
from vllm.v1.sample.sampler import Sampler
from vllm.v1.worker.cpu_worker import CPUWorker

from evaluator.engines.local.vllm.cpu_norms import fuse_norms
from evaluator.engines.local.vllm.drafts import accepted
from evaluator.engines.local.vllm.widening import widening


class CpuWorker(CPUWorker):  # type: ignore[misc]
    def load_model(self, **options: Any) -> None:
        super().load_model(**options)
        fuse_norms(self.get_model())
        if sampler := getattr(self.model_runner, "rejection_sampler", None):
            sampler.forward = partial(_check_drafts, sampler.forward)

    def reload_weights(self, **options: Any) -> None:
        super().reload_weights(**options)
        # An output layer multiplies by a packed copy of its weight. If it is tied, vLLM leaves the old copy.
        for layer in self.get_model().modules():
            if isinstance(layer, ParallelLMHead):
                layer.quant_method.process_weights_after_loading(layer)


class WideningWorker(CpuWorker):
    def load_model(self, **options: Any) -> None:
        with widening():
            super().load_model(**options)

    def reload_weights(self, **options: Any) -> None:
        with widening():
            super().reload_weights(**options)


def _check_drafts(usual: Callable[..., Any], drafts: Any, probs: Any, logits: Any, sampling: Any) -> Any:
    """Returns the accepted tokens of each draft."""
    # Greedy drafts need only each row's best token. vLLM's own check copies all the logits twice.
    if not (sampling.all_greedy and sampling.no_penalties and sampling.max_num_logprobs is None):
        return usual(drafts, probs, logits, sampling)
    best, guesses = (iter(each.tolist()) for each in (Sampler.greedy_sample(logits), drafts.draft_token_ids))
    rows = [accepted(list(islice(guesses, n)), list(islice(best, n + 1))) for n in drafts.num_draft_tokens]
    padded = [row + [PLACEHOLDER_TOKEN_ID] * (drafts.max_spec_len + 1 - len(row)) for row in rows]
    return SamplerOutput(sampled_token_ids=torch.tensor(padded, dtype=torch.int32), logprobs_tensors=None)
