import json
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from evaluator import load_results
from evaluator.contract.model_pin import ADAPTER_FILES
from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.engines.local.sizing.machine import inspect_machine
from evaluator.engines.local.worker import service
from evaluator.runner.checkpoints import checkpoint_plans
from evaluator.runner.step_weights import policy_in
from tests.support.models import save_adapter
from tests.support.own_splits import build
from tests.support.project import assert_refused, checkpoint, cli, cli_json


def test_checkpoints_run_in_step_order_and_only_once(project, script):
    for name in ("checkpoint-100", "checkpoint-20", "tmp-checkpoint-300"):
        checkpoint(project, name)
    (project.folder / "job/checkpoint-7").mkdir()
    first = project.summary("--checkpoints", "job")
    assert [summary["checkpoint_step"] for summary in first] == [0, 20, 100]

    checkpoint(project, "checkpoint-50")
    result = project.run("--checkpoints", "job")
    assert [settings.model_folder.name for settings in script.starts] == [project.model.name, "checkpoint-50"]
    assert [settings.model_folder.name for settings in script.reloads] == ["checkpoint-20", "checkpoint-100"]
    assert [line.split()[0] for line in result.stdout.splitlines() if "100.0%" in line] == [
        "0",
        "20",
        "50",
        "100",
    ]
    assert "tmp-checkpoint-300 is passed over: it is still being written" in result.stderr
    assert "optimistic" in result.stdout
    assert (project.out / "trial-checkpoints.html").read_text().count("<img") == 4
    assert sorted(load_results(project.out).collect()["checkpoint_step"].unique()) == [0, 20, 50, 100]

    (project.folder / "job/checkpoint-20/generation_config.json").write_text("{}")
    assert project.summary("--checkpoints", "job")[1]["run"] != first[1]["run"]
    assert len(script.starts) == 3


def test_each_checkpoint_is_one_opening_of_the_seal(project, script):
    build(project.folder)
    for name in ("step_1", "step_2"):
        checkpoint(project, name)
    flags = "--checkpoints", "job", "--set", "data.split=splits/test.json", "--unseal", "the curve"
    for _ in range(2):
        assert [summary["sealed_sets"][0]["openings"] for summary in project.summary(*flags)] == [3, 3, 3]


def test_a_trainer_that_is_still_writing(project, script):
    _, second, third = (checkpoint(project, f"checkpoint-{step}") for step in (1, 2, 3))
    (third / "model.safetensors").write_bytes((third / "model.safetensors").read_bytes()[:-1])
    script.reply = lambda prompt: str((second / "generation_config.json").write_text("{}"))
    assert_refused(
        project.run("--checkpoints", "job"), "checkpoint-3 has no whole", "checkpoint-2 is missing or is not"
    )
    assert [summary["checkpoint_step"] for summary in project.summary("--checkpoints", "job")] == [0, 1, 2]


def test_a_final_folder_counts_unless_it_is_the_last_step_and_steps_are_held_against_the_start(
    project, script
):
    checkpoint(project, "checkpoint-5")
    final = checkpoint(project, "final")
    (project.folder / "job/logs").mkdir()
    script.reply = lambda prompt: prompt if script.reloads else "none"
    result = project.run("--checkpoints", "job")
    assert "final is passed over: it has the weights of" in result.stderr
    assert "logs is passed over" in result.stderr
    assert "+100.0 better" in result.stdout
    (final / "model.safetensors").write_bytes((final / "model.safetensors").read_bytes()[:-1] + b"1")
    (project.folder / "job/trainer_state.json").write_text('{"global_step": 8}')
    steps = project.summary("--checkpoints", "job")
    assert [step["checkpoint_step"] for step in steps] == [0, 5, 8]
    assert steps[1]["against_step_0"]["p_value_holm"] == pytest.approx(2 / 512)


def test_a_model_of_another_shape_is_not_step_0(project, script):
    config = checkpoint(project, "checkpoint-5") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 2}))
    result = project.run("--checkpoints", "job", "--json")
    assert (
        [step["checkpoint_step"] for step in json.loads(result.stdout)],
        "no step 0" in result.stderr,
    ) == ([5], True)


def test_a_final_folder_with_an_earlier_steps_weights_is_no_later_step(project, script):
    _, last, _ = (checkpoint(project, name) for name in ("checkpoint-5", "checkpoint-9", "final"))
    (last / "model.safetensors").write_bytes((last / "model.safetensors").read_bytes()[:-1] + b"1")
    assert [step["checkpoint_step"] for step in project.summary("--checkpoints", "job")] == [0, 5, 9]


def test_only_a_step_is_read_as_a_step(project, script):
    others = ("merged-bf16", "checkpoint-7-int8", "final_v2", "epoch-1.5", "best-seed42")
    for name in ("global_step7", *others):
        checkpoint(project, name)
    shutil.copy(project.model / "model.safetensors", "job")
    result = project.run("--checkpoints", "job", "--json")
    assert [step["checkpoint_step"] for step in json.loads(result.stdout)] == [0, 7]
    assert all(f"{name} is passed over" in result.stderr for name in (*others, "job itself"))


def test_a_whole_checkpoint_does_not_get_the_contracts_adapter(project):
    Path("lora").mkdir()
    for name in ADAPTER_FILES:
        Path("lora", name).write_text("{}")
    project.write(model={"adapter": "lora"})
    checkpoint(project, "checkpoint-5")
    plans = checkpoint_plans(project.contract, {}, Path("job"), may_be_early=False)
    assert [plan.contract.model.adapter for plan in plans] == [str(Path("lora").resolve()), None]


def test_a_server_is_not_taken_for_the_checkpoints(project):
    checkpoint(project, "checkpoint-5")
    assert_refused(project.run("--checkpoints=job", "--set=generation.engine=openai"), "Use a local engine")


def test_a_folder_with_no_checkpoint(project):
    assert_refused(project.run("--checkpoints", "."), "has no checkpoint")


@pytest.mark.model
def test_an_adapter_is_pinned_by_its_files_and_must_fit(project, script, qwen3, monkeypatch):
    adapter = save_adapter(qwen3, project.folder / "lora", seed=1)

    def pin(folder):
        flags = f"--set=model.id={qwen3}", f"--set=model.adapter={folder}"
        return cli_json("check", "--contract", project.contract, *flags)["generation_hash"]

    assert pin(adapter) == pin(shutil.copytree(adapter, project.folder / "copy"))
    assert pin(adapter) != pin(save_adapter(qwen3, project.folder / "other", seed=2))
    assert_refused(project.run("--set", "model.adapter=lora"), "does not fit")
    assert_refused(project.run("--set", "model.id=lora"), "Give it as model.adapter")
    on_gpu = replace(inspect_machine(DeviceRequest("cpu")), device="cuda:0")
    with monkeypatch.context() as patch:
        patch.setattr(service, "inspect_machine", lambda request: on_gpu)
        assert_refused(
            project.run("--set", "model.adapter=lora", f"--set=model.id={qwen3}"), "only in 16 bits"
        )
    config = adapter / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"use_dora": True}))
    assert_refused(
        project.run("--set", "model.adapter=lora", f"--set=model.id={qwen3}"), "not a plain LoRA (use_dora)"
    )
    assert not script.starts


def test_export_takes_right_outputs_in_strict_format(project, script, real_data):
    script.reply = lambda prompt: {"1": "So\n\\boxed{1}", "2": "It is 2"}.get(prompt[-2], r"\boxed{99}")
    project.write(prompt={"template": "Q: {problem}\n"})
    project.summary()
    strict = {"prompt": "Q: Say 1\n", "completion": "So\n\\boxed{1}"}
    assert json.loads(cli("export", "trial").stdout) == strict
    assert cli("export", "trial", "--allow-noncompliant", "--to", "sft.jsonl").exit_code == 0
    assert pl.read_ndjson("sft.jsonl").to_dicts() == [
        strict,
        {"prompt": "Q: Say 2\n", "completion": "It is 2"},
    ]
    assert_refused(cli("export", "trial", "--to", "sft.jsonl"), "not overwritten")


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ("split=splits/validation.json", "validation"),
        ("split=splits/test.json", "sealed"),
    ],
)
def test_export_refuses_held_out_problems(project, script, source, phrase, real_data):
    build(project.folder)
    assert (
        cli("export", project.summary("--set", "data.split=splits/train.json")["run"]).stdout.count("\n")
        == 40
    )
    assert_refused(cli("export", project.summary(f"--set=data.{source}", "--unseal", "x")["run"]), phrase)


def test_export_leaves_out_the_validation_problems_of_a_users_own_split(project, script, real_data):
    build(project.folder)
    exported = cli("export", project.summary("--set=data.file=pool.jsonl")["run"])
    assert (exported.stdout.count("\n"), "10 in own-validation" in exported.stderr) == (40, True)


def test_verls_folders(project, script):
    shutil.copytree(project.model, "job/global_step_20/actor/huggingface")
    Path("job/global_step_40/actor").mkdir(parents=True)
    result = project.run("--checkpoints=job", "--json")
    assert [run["checkpoint_step"] for run in json.loads(result.stdout)] == [0, 20]
    assert "save_contents" in result.stderr


def save_step(project, *folders):
    for folder in folders:
        path = shutil.copytree(project.model, Path("job/global_step_20", folder), dirs_exist_ok=True)
        if "adapter" in path.name:
            (path / "model.safetensors").rename(path / "adapter_model.safetensors")
            (path / "adapter_config.json").write_text("{}")
    return Path("job/global_step_20")


@pytest.mark.parametrize(
    ("policy", "others"),
    [
        ("huggingface", []),
        ("model/huggingface", []),
        ("actor/model/huggingface/adapter", []),
        ("actor/huggingface", ["critic/huggingface", "ref/huggingface"]),
        ("actor/lora_adapter", ["actor/huggingface"]),
        ("actor/merged", ["actor/merged/lora_adapter"]),
        ("policy", ["reward_model", "ref_policy"]),
    ],
)
def test_the_policy_is_found_inside_a_step(project, policy, others):
    step = save_step(project, policy, *others)
    assert policy_in(step) == step / policy


def test_a_step_with_only_a_critic_is_left_out_and_one_with_two_policies_stops(project, script):
    assert policy_in(save_step(project, "critic/huggingface")) is None
    save_step(project, "actor/huggingface", "actor/ema")
    assert_refused(
        project.run("--checkpoints=job"), "actor/ema and job/global_step_20/actor/huggingface could both"
    )
