"""vLLM's loader of weights, made to refuse a model that its files do not fill."""

from pathlib import Path
from typing import Any

from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader

from evaluator.contract.weight_files import read_weights, require_weights
from evaluator.engines.local.model.missing_weights import missing_weights
from evaluator.errors import EngineError

# A quantised layer has further parameters, which vLLM may compute.
_ALWAYS_STORED = (".weight", ".qweight", ".weight_packed", ".weight_scale_inv", ".scales")


class WorkerExtension:
    """vLLM imports this by name in each of its workers, which registers the loader there."""


@register_model_loader("safetensors")
class CheckingLoader(DefaultModelLoader):  # type: ignore[misc]
    """vLLM's own check passes over every linear layer, and leaves such a layer as its memory happened to be."""

    def load_weights(self, model: Any, model_config: Any) -> None:
        self._config = model_config
        self.enable_weights_track = True
        super().load_weights(model, model_config)

    def track_weights_loading(self, model: Any, loaded: set[str] | None, quantized: bool = False) -> None:
        folder = Path(self._config.model)
        parameters = [
            name for name, _ in model.named_parameters() if not quantized or name.endswith(_ALWAYS_STORED)
        ]
        fused = dict(getattr(model, "packed_modules_mapping", None) or {})
        text_config = self._config.hf_text_config
        if getattr(text_config, "num_kv_shared_layers", 0) or getattr(text_config, "attention_k_eq_v", False):
            fused.pop("qkv_proj", None)  # Some of its layers store no keys or values of their own.
        filled = set(parameters) if loaded is None else loaded
        require_weights(folder, missing_weights(parameters, filled, read_weights(folder), fused), EngineError)
        if not quantized:
            super().track_weights_loading(model, loaded)
