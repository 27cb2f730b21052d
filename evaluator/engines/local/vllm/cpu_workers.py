"""vLLM's CPU worker, with fused norms, and able to reload and widen weights. vLLM imports it by name."""

from typing import Any

from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead
from vllm.v1.worker.cpu_worker import CPUWorker

from evaluator.engines.local.vllm.cpu_norms import fuse_norms
from evaluator.engines.local.vllm.widening import widening


class CpuWorker(CPUWorker):  # type: ignore[misc]
    def load_model(self, **options: Any) -> None:
        super().load_model(**options)
        fuse_norms(self.get_model())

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
