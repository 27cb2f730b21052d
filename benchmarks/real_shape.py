"""A model with the shape of Qwen3-0.6B and random weights, which costs as much to run as the real one.

python -m benchmarks.real_shape FOLDER
"""

import sys
from pathlib import Path
from typing import Any

TOKENIZER = ("HuggingFaceTB/SmolLM2-135M", "93efa2f097d58c2a74874c7e644dbc9b0cee75a2")
PARAMETERS = 596_049_920
CONFIG: dict[str, Any] = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "dtype": "bfloat16",
    "num_hidden_layers": 28,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151_936,
    "max_position_embeddings": 32_768,
    "tie_word_embeddings": True,
    "eos_token_id": 151_643,
}


def save_real_shape(folder: Path) -> Path:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, TokenizersBackend

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**CONFIG))
    assert model.num_parameters() == PARAMETERS
    model.save_pretrained(folder)
    TokenizersBackend.from_pretrained(TOKENIZER[0], revision=TOKENIZER[1]).save_pretrained(folder)
    return folder


if __name__ == "__main__":
    save_real_shape(Path(sys.argv[1]))
