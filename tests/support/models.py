"""Real small models, and what to do with a real process that runs one."""

import json
import subprocess
import sys

from evaluator import load_results
from tests.support.paths import BASE_MODEL
from tests.support.waiting import wait_until

STAND_IN = {"model.id": BASE_MODEL[0], "model.revision": BASE_MODEL[1], "model.dtype": "float32"}


def load_tokenizer(model):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(model[0], revision=model[1])


def save_qwen3(folder, seed=0, **more):
    """Random weights, and a generation config that would ruin greedy decoding if it were obeyed."""
    import torch
    from transformers import Qwen3Config, Qwen3ForCausalLM

    tokenizer = load_tokenizer(BASE_MODEL)
    torch.manual_seed(seed)
    shape = {"num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 256, "head_dim": 64}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = Qwen3Config(
        vocab_size=len(tokenizer) + 64, initializer_range=0.2, eos_token_id=0, **shape, **heads, **more
    )
    Qwen3ForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    hostile = {
        "do_sample": True,
        "temperature": 5.0,
        "max_new_tokens": 3,
        "suppress_tokens": list(range(1, 30000)),
    }
    (folder / "generation_config.json").write_text(json.dumps(hostile))
    return folder


def save_adapter(base, folder, seed, rank=4):
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    torch.manual_seed(seed)
    config = LoraConfig(
        r=rank, lora_alpha=32, target_modules=["q_proj", "v_proj", "down_proj"], init_lora_weights=False
    )
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(folder)
    return folder


def kill_once_stored(problems, arguments, out, **options):
    """Runs the command in a session of its own, kills it at that many problems, and returns the session's id."""
    command = [sys.executable, "-m", "evaluator", *map(str, arguments), "--out", out]
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        wait_until(lambda: process.poll() is not None or _stored(out) >= problems, "stored rows")
        process.kill()
    assert process.returncode == -9
    return process.pid


def _stored(out):
    if not any(out.glob("[!.]*/parts/[0-9]*.parquet")):
        return 0
    return load_results(out, partial=True).filter("selected").collect().height
