"""Every tensor of an adapter reaches the model, or the run is refused."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from evaluator.contract.weight_files import Tensor
from evaluator.engines.local.model.adapters import adapter_rank
from evaluator.errors import InputError
from evaluator.runner.checkpoints import _checkpoints, checkpoint_plans
from tests.support.models import save_adapter, save_qwen3
from tests.support.paths import require_vllm
from tests.support.project import assert_refused

BASE = {"model.layers.0.up_proj.weight": Tensor([8, 8], "F32")}


def lora(folder, module="model.layers.0.up_proj", halves="AB", **config):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    shapes = {"A": (2, 8), "B": (8, 2)}
    tensors = {f"base_model.model.{module}.lora_{half}.weight": np.zeros(shapes[half]) for half in halves}
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(
        json.dumps({"peft_type": "LORA", "r": 2, "lora_alpha": 4} | config)
    )
    return folder


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"module": "_orig_mod.model.layers.0.up_proj"}, "does not fit"),
        ({"module": "model.model.layers.0.up_proj"}, "does not fit"),
        ({"halves": "A"}, "only one half"),
        ({"halves": ""}, "no tensors"),
        ({"lora_alpha": 0}, "lora_alpha = 0"),
        ({"alpha_pattern": {"up_proj": 0}}, "lora_alpha = 0"),
        ({"r": 16}, "r = 16"),
    ],
)
def test_an_adapter_that_would_do_nothing_or_the_wrong_thing_is_refused(fault, cause):
    with pytest.raises(InputError, match=cause):
        adapter_rank(lora("adapter", **fault), BASE, "base")


def test_an_untrained_adapter_is_valid_also_on_a_checkpoint_with_short_names():
    for base in (BASE, {"layers.0.up_proj.weight": Tensor([8, 8], "F32")}):
        assert adapter_rank(lora("adapter", r=16, rank_pattern={"up_proj": 2}), base, "base") == 16


def test_verls_checkpoints_are_found_with_their_adapters(project):
    merged = shutil.copytree(project.model, project.folder / "job/global_step_1/actor/huggingface")
    megatron = shutil.copytree(project.model, project.folder / "job/global_step_2/actor/model/huggingface")
    adapter = lora(merged / "lora_adapter")
    models = [
        plan.contract.model
        for plan in checkpoint_plans(project.contract, {}, Path("job"), may_be_early=False)
    ]
    assert [(each.id, each.adapter) for each in models[1:]] == [
        (str(merged), str(adapter)),
        (str(megatron), None),
    ]


def test_the_books_last_weights_are_final_unless_a_step_has_them(tmp_path):
    def save(name, values):
        with zipfile.ZipFile(tmp_path / f"qwen3-0.6B-{name}.pth", "w") as file:
            file.writestr(f"{name}/data/0", values)

    for name, values in (("base", "0"), ("grpo-step00050", "1"), ("grpo", "2")):
        save(name, values)
    assert {step: path.stem[11:] for step, path in _checkpoints(tmp_path).items()} == {
        50: "grpo-step00050",
        51: "grpo",
    }
    save("grpo", "1")
    assert list(_checkpoints(tmp_path)) == [50]


def test_a_step_with_other_files_and_the_same_outputs_is_marked(project, script):
    folder = shutil.copytree(project.model, project.folder / "job/checkpoint-1")
    (folder / "generation_config.json").write_text("{}")
    assert project.summary("--checkpoints=job")[1]["same_outputs_as_step_0"]
    assert "same outputs" in project.run("--checkpoints=job").stdout


@pytest.mark.model
@pytest.mark.usefixtures("forked_workers")
@pytest.mark.parametrize("engine", ["transformers", "vllm"])
def test_a_folder_that_holds_an_adapter_is_its_model_with_that_adapter(project, engine):
    if engine == "vllm":
        require_vllm()
    base = project.model = save_qwen3(project.folder / "base")
    adapter = save_adapter(base, project.folder / "job/step_1", seed=1)
    shutil.copytree(adapter, shutil.copytree(base, project.folder / "job/step_2") / "lora_adapter")
    shutil.copytree(adapter, shutil.copytree(base, project.folder / "job/step_3"), dirs_exist_ok=True)
    project.write(generation={"engine": engine, "max_new_tokens": 4}, data={"subset": 2})
    start, *steps = (each["outputs_digest"] for each in project.summary("--checkpoints=job"))
    assert len({start, *steps}) == 2 == len({start, steps[0]})
    if engine == "transformers":  # PEFT leaves out the modules that the config does not list.
        config = adapter / "adapter_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"target_modules": ["q_proj"]}))
        assert_refused(project.run(f"--set=model.adapter={adapter}"), "has no place for", status=3)


def test_an_adapter_in_another_subfolder_is_not_passed_over(project, script):
    project.model = shutil.copytree(project.model, project.folder / "merged")
    project.write()
    for name, status in (("checkpoint-5", 0), ("adapter", 2)):
        (project.model / name).mkdir()
        (project.model / name / "adapter_config.json").write_text("{}")
        result = project.run()
        assert (result.exit_code, "rename that folder lora_adapter" in result.stderr) == (
            status,
            bool(status),
        )
