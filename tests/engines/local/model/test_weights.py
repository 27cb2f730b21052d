"""Every parameter of a model is loaded from its files, or the run is refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from evaluator.engines.local.model.missing_weights import missing_weights
from tests.support.models import save_qwen3
from tests.support.paths import require_vllm
from tests.support.project import assert_refused, checkpoint

FUSED = {"qkv_proj": ["q_proj", "k_proj", "v_proj"]}
VALUE = np.zeros(1, np.float32)


@pytest.mark.parametrize(
    ("parameter", "is_loaded", "stored", "missing"),
    [
        ("model.layers.0.o_proj.weight", False, [], "model.layers.0.o_proj.weight"),
        ("model.layers.0.qkv_proj.weight", False, [], "model.layers.0.q_proj.weight"),
        (
            "model.layers.0.qkv_proj.qweight",
            True,
            ["0.q_proj.qweight", "0.v_proj.qweight"],
            "0.k_proj.qweight",
        ),
        ("model.layers.0.qkv_proj.weight", True, [f"0.{each}_proj.weight" for each in "qkv"], None),
        ("model.layers.0.qkv_proj.weight", True, ["0.qkv_proj.weight"], None),
        ("model.layers.0.qkv_proj.weight", True, ["0.query_key_value.weight"], None),
        (
            "model.layers.0.experts.w2_weight",
            True,
            ["0.experts.0.a", "0.experts.1.a", "0.experts.1.b"],
            "experts.0.b",
        ),
    ],
)
def test_which_tensor_is_missing(parameter, is_loaded, stored, missing):
    names = {f"language_model.layers.{name}" for name in stored}
    found = missing_weights([parameter], {parameter} if is_loaded else set(), names, FUSED)
    assert found[0].endswith(missing) if missing else found == []


@pytest.mark.parametrize("has_index", [True, False])
def test_a_checkpoint_whose_last_shard_is_not_written_is_refused_or_left_out(project, script, has_index):
    folder, shards = (
        checkpoint(project, "checkpoint-5"),
        [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)],
    )
    (folder / "model.safetensors").rename(folder / shards[0])
    if has_index:
        index = {"weight_map": {"w": shards[0], "lm_head.weight": shards[1]}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert_refused(project.run(f"--set=model.id={folder}"), shards[1], "lm_head.weight" if has_index else "")
    assert not script.starts
    checkpoint(project, "checkpoint-3")
    assert [run["checkpoint_step"] for run in project.summary("--checkpoints=job")] == [0, 3]
    save_file({"lm_head.weight": VALUE}, folder / shards[1])
    assert [run["checkpoint_step"] for run in project.summary("--checkpoints=job")] == [0, 3, 5]


def test_tensors_with_pefts_prefix_are_refused(project, script):
    folder = checkpoint(project, "wrapped")
    save_file({"base_model.model.lm_head.base_layer.weight": VALUE}, folder / "model.safetensors")
    assert_refused(
        project.run(f"--set=model.id={folder}"), "lacks the weight lm_head.weight", "merge_and_unload"
    )


def test_a_chat_template_that_drops_the_problem_is_refused(project, script):
    folder = checkpoint(project, "deaf")
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.role }}: {% endfor %}assistant:")
    result = project.run(f"--set=model.id={folder}", "--set=prompt.chat_template=true")
    assert_refused(result, "drops the problem")


@pytest.mark.model
@pytest.mark.parametrize(
    ("engine", "name"),
    [("vllm", "self_attn.k_proj"), ("vllm", "mlp.down_proj"), ("transformers", "self_attn.k_proj")],
)
def test_a_later_checkpoint_that_lacks_a_weight_is_refused(project, forked_workers, engine, name):
    require_vllm()
    whole = save_qwen3(Path("whole").absolute(), tie_word_embeddings=True)
    file = shutil.copytree(whole, Path("job/checkpoint-5")) / "model.safetensors"
    lost = f"model.layers.1.{name}.weight"
    save_file({key: value for key, value in load_file(file).items() if key != lost}, file, {"format": "pt"})
    project.write(model={"id": str(whole)}, generation={"engine": engine, "max_new_tokens": 2})
    result = project.run("--checkpoints=job")
    assert (result.exit_code, f"lacks the weight {lost}" in result.stderr) == (3, True), result.stderr
    assert len(list(project.out.glob("*/answers.parquet"))) == 1
