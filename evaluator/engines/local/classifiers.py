"""The backends of a reward model: token ids in, and the raw output of its score head out."""

from collections.abc import Iterator, Sequence

from evaluator.engines.local.backend import Decoding, Finished, OnTokens, TokenOutput, TokenRequest
from evaluator.engines.local.transformers_backend import TransformersBackend
from evaluator.engines.local.vllm.backend import VllmBackend


class VllmClassifier(VllmBackend):
    def generate(
        self, requests: Sequence[TokenRequest], decoding: Decoding, on_step: OnTokens
    ) -> Iterator[Finished]:
        from vllm.pooling_params import PoolingParams

        running = {
            self._add(request, PoolingParams(task="classify", use_activation=False), "classify"): index
            for index, request in enumerate(requests)
        }
        while running:
            if not self._core.scheduler.has_unfinished_requests():
                raise RuntimeError("vLLM dropped a request")
            steps = [step for step in self._client.get_output().outputs if step.pooling_output is not None]
            on_step(0)
            yield [
                (running.pop(step.request_id), TokenOutput([], score=step.pooling_output.item()))
                for step in steps
            ]
        self._drain()


class TransformersClassifier(TransformersBackend):
    _loader = "AutoModelForSequenceClassification"

    def generate(
        self, requests: Sequence[TokenRequest], decoding: Decoding, on_step: OnTokens
    ) -> Iterator[Finished]:
        """Scores one sequence at a time, so that none is padded."""
        import torch

        for index, request in enumerate(requests):
            with torch.inference_mode():
                ids = torch.tensor([list(request.token_ids)], device=self._settings.device)
                score = self._model(input_ids=ids, use_cache=False).logits.item()
            yield [(index, TokenOutput([], score=score))]
