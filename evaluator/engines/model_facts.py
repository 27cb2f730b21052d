"""What a model's config says, read without loading the model."""

import json
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evaluator.errors import EngineError, InputError, first_line


@dataclass(frozen=True)
class ModelFacts:
    context_length: int | None
    end_token_ids: frozenset[int]
    cache_values_per_token: int
    vocabulary_size: int
    has_only_full_attention: bool
    heads: int
    cache_heads: int


def read_facts(folder: Path) -> ModelFacts:
    if find_spec("transformers") is None:
        raise EngineError("transformers is not installed. Install the transformers or vllm extra.")
    from transformers import AutoConfig

    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()
        heads = config.num_attention_heads
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        cache_heads = getattr(config, "num_key_value_heads", None) or heads
        generation_file = folder / "generation_config.json"
        generation = json.loads(generation_file.read_bytes()) if generation_file.exists() else {}
        return ModelFacts(
            context_length=getattr(config, "max_position_embeddings", None),
            end_token_ids=_ids(getattr(config, "eos_token_id", None)) | _ids(generation.get("eos_token_id")),
            cache_values_per_token=2 * config.num_hidden_layers * cache_heads * head_size,
            vocabulary_size=config.vocab_size,
            has_only_full_attention=_has_only_full_attention(config),
            heads=heads,
            cache_heads=cache_heads,
        )
    except Exception as error:  # Each model's config class has errors of its own.
        raise InputError(
            f"model.id: cannot read the config in {folder} ({first_line(error)}). "
            "Give a causal language model that transformers knows."
        ) from error


def _has_only_full_attention(config: Any) -> bool:
    """Known only of the plain transformers, whose cache can be shared and rolled back."""
    layers = getattr(config, "layer_types", None) or ()
    return config.model_type in ("llama", "qwen2", "qwen3") and set(layers) <= {"full_attention"}


def _ids(value: Any) -> frozenset[int]:
    return frozenset([value] if isinstance(value, int) else value or ())
