"""Checkpoints of reasoning-from-scratch, with the book's own code as the oracle."""

import json
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest

from tests.support.models import load_tokenizer, save_qwen3
from tests.support.paths import BASE_MODEL, lacking, require_vllm
from tests.support.project import Project, assert_refused

pytestmark = [pytest.mark.model, pytest.mark.usefixtures("forked_workers")]


@pytest.fixture
def project(tmp_path, monkeypatch):
    if find_spec("reasoning_from_scratch") is None:
        lacking("needs the book's code: pip install --no-deps reasoning-from-scratch")
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    made = Project(tmp_path, save_qwen3(tmp_path / "base", tie_word_embeddings=True))
    made.problems([{"id": 0, "problem": "What is 3 + 4?", "answer": 7}])
    made.write(generation={"max_new_tokens": 8})
    return made


def books_model(project, seed, **changes):
    import torch
    from reasoning_from_scratch.qwen3 import Qwen3Model

    config = json.loads((project.model / "config.json").read_text())
    shape = {"emb_dim": 128, "n_heads": 2, "n_layers": 2, "hidden_dim": 256, "head_dim": 64, "n_kv_groups": 1}
    rest = {"vocab_size": config["vocab_size"], "rope_base": config["rope_parameters"]["rope_theta"]}
    torch.manual_seed(seed)
    model = Qwen3Model(
        shape | rest | {"context_length": 64, "qk_norm": True, "dtype": torch.float32} | changes
    )
    for name, weight in model.named_parameters():
        weight.data.normal_(1 if "scale" in name else 0, 0.2)
    return model.eval()


def greedy_tokens(model):
    import torch

    tokens = load_tokenizer(BASE_MODEL)("What is 3 + 4?").input_ids
    for _ in range(8):
        tokens.append(int(model(torch.tensor([tokens]))[0, -1].argmax()))
    return tokens[-8:]


@pytest.mark.parametrize("engine", ["vllm", "transformers"])
def test_a_folder_of_them_gives_the_books_own_tokens(project, engine):
    import torch

    if engine == "vllm":
        require_vllm()
    Path("job").mkdir()
    models = {
        "qwen3-0.6B-rlvr-grpo-step00050": books_model(project, 1),
        "distill-step00100-epoch1": books_model(project, 2),
    }
    for name, model in models.items():
        torch.save(model.state_dict(), f"job/{name}.pth")
    runs = project.summary("--checkpoints=job", f"--set=generation.engine={engine}")
    assert [run["checkpoint_step"] for run in runs] == [0, 50, 100]
    assert [run.get("weights") for run in runs] == [None, *(f"{name}.pth" for name in models)]
    for run, model in zip(runs[1:], models.values(), strict=True):
        assert pl.read_parquet(f"{run['run']}/answers.parquet")["output_token_ids"].to_list() == [
            greedy_tokens(model)
        ]
    assert sum("shares the engine" in Path(run["run"], "engine.log").read_text() for run in runs) >= 1


def test_a_file_that_does_not_fit_or_holds_code_is_refused(project):
    import torch

    torch.save(books_model(project, 1, hidden_dim=64).state_dict(), "narrow.pth")
    assert_refused(project.run("--set=model.weights=narrow.pth"), "narrow.pth does not fit", "ff.fc1.weight")
    torch.save({"tok_emb.weight": Path("x")}, "objects.pth")
    assert_refused(project.run("--set=model.weights=objects.pth"), "no plain state dict")
    assert_refused(project.run("--set=model.weights=none.pth"), "there is no file")
