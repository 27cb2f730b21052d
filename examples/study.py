"""A whole study in miniature: two recipes, three seeds, two steps and two benchmarks. It needs no GPU.

    python examples/study.py --help

A tiny model learns the tables of sums and products by heart. The recipe `clean` is taught the right answers, and
`noisy` a wrong one for half of the entries, so we know what the study should find.
"""

import json
import random
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import click
import torch
from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM
from transformers.utils.logging import disable_progress_bar

CHARACTERS = "$0123456789+*="  # The first ends a text.
PAIRS = [(left, right) for left in range(2, 10) for right in range(2, 10)]
BENCHMARKS = {
    "sums": [(f"{left}+{right}=", left + right) for left, right in PAIRS],
    "products": [(f"{left}*{right}=", left * right) for left, right in PAIRS],
}
WRONG_SHARES = {"noisy": 0.5, "clean": 0.0}
STEPS = (100, 250)
CONTRACT = """\
format_version = 1
name = "study"
model = {{ id = "base", dtype = "float32" }}
prompt.template = "{{problem}}"
generation = {{ engine = "{engine}", max_new_tokens = 4, batch_size = 64 }}

sweep.recipe = {{ noisy = {{}}, clean = {{}} }}
sweep.seed = {{ 1 = {{}}, 2 = {{}}, 3 = {{}} }}
sweep.benchmark.sums.data.file = "sums.jsonl"
sweep.benchmark.products.data.file = "products.jsonl"
"""


def make_base_model() -> PreTrainedTokenizerFast:
    characters = Tokenizer(models.BPE({each: index for index, each in enumerate(CHARACTERS)}, []))
    characters.decoder = decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=characters, eos_token="$", pad_token="$")
    config = Qwen3Config(
        vocab_size=len(CHARACTERS),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        head_dim=32,
        max_position_embeddings=32,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    Qwen3ForCausalLM(config).save_pretrained("base")
    tokenizer.save_pretrained("base")
    return tokenizer


def train(recipe: str, seed: int, tokenizer: PreTrainedTokenizerFast) -> None:
    draw = random.Random(seed)
    entries = [entry for table in BENCHMARKS.values() for entry in table]
    wrong = draw.sample(entries, round(WRONG_SHARES[recipe] * len(entries)))
    texts = [f"{problem}{answer + ((problem, answer) in wrong)}$" for problem, answer in entries]
    model = Qwen3ForCausalLM.from_pretrained("base")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, betas=(0.9, 0.95))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 1e-2, total_steps=STEPS[-1], cycle_momentum=False
    )
    for step in range(1, STEPS[-1] + 1):
        tokens = torch.tensor(tokenizer(draw.sample(texts, 64), padding=True)["input_ids"])
        labels = tokens.clone()
        labels[:, :4] = -100  # Only the answer is learnt.
        model(tokens, labels=labels).loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step in STEPS:
            folder = f"outputs/{recipe}-{seed}/checkpoint-{step}"
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)


def evaluator(*arguments: str) -> str:
    command = [sys.executable, "-m", "evaluator", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@click.command()
@click.option("--folder", type=click.Path(path_type=Path), default="study", show_default=True)
@click.option("--engine", default="vllm", show_default=True)
def main(folder: Path, engine: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        Path("study.toml").write_text(CONTRACT.format(engine=engine))
        for name, entries in BENCHMARKS.items():
            rows = [json.dumps({"problem": problem, "answer": answer}) for problem, answer in entries]
            Path(f"{name}.jsonl").write_text("\n".join(rows))

        disable_progress_bar()
        torch.set_num_threads(1)
        tokenizer = make_base_model()
        for recipe in WRONG_SHARES:
            for seed in (1, 2, 3):
                train(recipe, seed, tokenizer)

        print(evaluator("run", "study", "--checkpoints", "outputs/{recipe}-{seed}", "--chart", "curves.pdf"))
        print(evaluator("compare", "study"))
        Path("table.tex").write_text(evaluator("table", "study", "--latex", "--html", "study.html"))
    print(f"{folder} has curves.pdf, table.tex and study.html.")


if __name__ == "__main__":
    main()
