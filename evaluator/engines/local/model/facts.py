"""What a model's config says, read without loading the model."""

import json
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from evaluator.errors import EngineError, InputError, first_line


class AttentionLayer(NamedTuple):
    cache_heads: int
    values_per_head: int  # for each token, of its keys and values together
    window: int | None


@dataclass(frozen=True)
class ModelFacts:
    context_length: int | None
    end_token_ids: frozenset[int]
    attention_layers: tuple[AttentionLayer, ...]
    vocabulary_size: int
    has_only_full_attention: bool
    has_recurrent_layers: bool
    heads: int
    is_mxfp4: bool = False


def read_facts(folder: Path) -> ModelFacts:
    if find_spec("transformers") is None:
        raise EngineError("transformers is not installed. Install the transformers or vllm extra.")
    from transformers import AutoConfig

    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()
        kinds = getattr(config, "layer_types", None) or ["full_attention"] * config.num_hidden_layers
        # The last layers may use the cache of earlier ones.
        own = range(config.num_hidden_layers - (getattr(config, "num_kv_shared_layers", None) or 0))
        layers = [(config.per_layer_config[index], kinds[index]) for index in own]
        first_layer, _ = layers[0]
        generation_file = folder / "generation_config.json"
        generation = json.loads(generation_file.read_bytes()) if generation_file.exists() else {}
        return ModelFacts(
            context_length=getattr(config, "max_position_embeddings", None),
            end_token_ids=_ids(getattr(config, "eos_token_id", None)) | _ids(generation.get("eos_token_id")),
            attention_layers=tuple(_attention(layer, kind) for layer, kind in layers if _attends(kind)),
            vocabulary_size=config.vocab_size,
            has_only_full_attention=_has_only_full_attention(config),
            has_recurrent_layers=not all(map(_attends, kinds)),
            heads=first_layer.num_attention_heads,
            is_mxfp4=(getattr(config, "quantization_config", None) or {}).get("quant_method") == "mxfp4",
        )
    except Exception as error:  # Each model's config class has errors of its own.
        raise InputError(
            f"model.id: cannot read the config in {folder} ({first_line(error)}). "
            "Give a causal language model that transformers knows."
        ) from error


def _attends(kind: str) -> bool:
    return kind.endswith("attention") and kind != "linear_attention"


def _attention(layer: Any, kind: str) -> AttentionLayer:
    window = layer.sliding_window if kind == "sliding_attention" else None
    if latent := getattr(layer, "kv_lora_rank", None):
        return AttentionLayer(1, latent + layer.qk_rope_head_dim, window)
    head_size = getattr(layer, "head_dim", None) or layer.hidden_size // layer.num_attention_heads
    heads = getattr(layer, "num_key_value_heads", None) or layer.num_attention_heads
    return AttentionLayer(heads, 2 * head_size, window)


def _has_only_full_attention(config: Any) -> bool:
    """Returns whether this is a plain transformer, whose cache is known to allow sharing and rolling back."""
    layers = getattr(config, "layer_types", None) or ()
    return config.model_type in ("llama", "qwen2", "qwen3") and set(layers) <= {"full_attention"}


def _ids(value: Any) -> frozenset[int]:
    return frozenset([value] if isinstance(value, int) else value or ())
