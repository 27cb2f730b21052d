"""A `.pth` file of the package reasoning-from-scratch, converted once to a folder that both engines load."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from evaluator.contract.model_pin import FOLDER_PIN, pin_weights
from evaluator.contract.schema import Model
from evaluator.errors import InputError, first_line
from evaluator.util.hashing import value_sha256

_WRAPPERS = ("_orig_mod.", "module.")  # torch.compile and DistributedDataParallel add these.


def converted_weights(model: Model, description: Path) -> Path:
    """Returns the folder of the book's weights as safetensors. `description` has the config of `model.id`."""
    import pooch

    config = json.loads((description / "config.json").read_bytes())
    if config.get("model_type") != "qwen3":
        raise InputError(
            f"model.weights is for a Qwen3, and {model.id} is none. Set model.id to the trained model."
        )
    config["tie_word_embeddings"] = False  # The book trains the output head apart from the embedding.
    key = f"{str(model.weights_revision).removeprefix(FOLDER_PIN)[:24]}-{value_sha256(config)[:8]}"
    folder = Path(pooch.os_cache("evaluator"), "weights", key)
    if folder.is_dir():
        return folder
    from safetensors.torch import save_file

    pin_weights(
        model, "since this command began"
    )  # The copy is kept under the hash, so the file must still have it.
    tensors = _renamed(_load(Path(str(model.weights))), config, model)
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".", dir=folder.parent))
    try:
        save_file(tensors, draft / "model.safetensors", {"format": "pt"})
        (draft / "config.json").write_text(json.dumps(config))
        if not folder.is_dir():  # Another command may have been quicker.
            draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder


def _load(path: Path) -> dict[str, Any]:
    import torch

    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        state = dict(state.get("model_state_dict", state))
    except Exception as error:  # torch has many errors for a file that is damaged, or that holds code.
        raise InputError(
            f"model.weights: {path} is no plain state dict ({first_line(error)}). "
            "Save it with torch.save(model.state_dict(), FILE)."
        ) from error
    for wrapper in _WRAPPERS * 2:
        state = {str(name).removeprefix(wrapper): value for name, value in state.items()}
    return state


def _renamed(state: dict[str, Any], config: dict[str, Any], model: Model) -> dict[str, Any]:
    expected = _expected(config)
    found = {name: tuple(getattr(value, "shape", ())) for name, value in state.items()}
    faults = [
        *(f"it lacks {name}" for name in expected if name not in found),
        *(f"it has {name}" for name in found if name not in expected),
        *(
            f"{name} is {list(found[name])}, not {list(shape)}"
            for name, (_, shape) in expected.items()
            if found.get(name, shape) != shape
        ),
    ]
    if faults:
        raise InputError(
            f"model.weights: {model.weights} does not fit {model.id} ({faults[0]}). "
            "Give a file of reasoning-from-scratch, and set model.id to the model that it was trained from."
        )
    return {theirs: state[name].detach().clone().contiguous() for name, (theirs, _) in expected.items()}


def _expected(config: dict[str, Any]) -> dict[str, tuple[str, tuple[int, ...]]]:
    """Returns, by the book's name for each tensor, transformers' name and its shape."""
    hidden = config["hidden_size"]
    inner = config["intermediate_size"]
    vocabulary = config["vocab_size"]
    head = config.get("head_dim") or hidden // config["num_attention_heads"]
    queries = head * config["num_attention_heads"]
    keys = head * config["num_key_value_heads"]
    layer = {
        "att.W_query.weight": ("self_attn.q_proj", (queries, hidden)),
        "att.W_key.weight": ("self_attn.k_proj", (keys, hidden)),
        "att.W_value.weight": ("self_attn.v_proj", (keys, hidden)),
        "att.out_proj.weight": ("self_attn.o_proj", (hidden, queries)),
        "att.q_norm.scale": ("self_attn.q_norm", (head,)),
        "att.k_norm.scale": ("self_attn.k_norm", (head,)),
        "ff.fc1.weight": ("mlp.gate_proj", (inner, hidden)),
        "ff.fc2.weight": ("mlp.up_proj", (inner, hidden)),
        "ff.fc3.weight": ("mlp.down_proj", (hidden, inner)),
        "norm1.scale": ("input_layernorm", (hidden,)),
        "norm2.scale": ("post_attention_layernorm", (hidden,)),
    }
    return {
        "tok_emb.weight": ("model.embed_tokens.weight", (vocabulary, hidden)),
        "final_norm.scale": ("model.norm.weight", (hidden,)),
        "out_head.weight": ("lm_head.weight", (vocabulary, hidden)),
        **{
            f"trf_blocks.{index}.{name}": (f"model.layers.{index}.{theirs}.weight", shape)
            for index in range(config["num_hidden_layers"])
            for name, (theirs, shape) in layer.items()
        },
    }
