import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evaluator
from evaluator.contract.trained_commit import trained_commit
from tests.support.models import save_qwen3
from tests.support.paths import ROOT, require_vllm
from tests.support.project import write_jsonl
from tests.support.training import SUMS, trained

pytestmark = [pytest.mark.model, pytest.mark.usefixtures("forked_workers")]


@pytest.fixture
def contract(project, qwen3):
    write_jsonl(Path("problems.jsonl"), SUMS)
    return project.write(model={"id": str(qwen3)}, generation={"engine": "transformers", "max_new_tokens": 4})


def logged(folder, tag):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    found = []
    for file in sorted(Path(folder).rglob("events.out.*")):
        events = EventAccumulator(str(file)).Reload()
        found += (
            [(each.step, each.value) for each in events.Scalars(tag)]
            if tag in events.Tags()["scalars"]
            else []
        )
    return sorted(found)


def weights(folder):
    return Path(folder, "checkpoint-4/model.safetensors").read_bytes()


def test_grpo_trains_bit_for_bit_the_same_and_its_figures_reach_tensorboard(contract, qwen3, monkeypatch):
    require_vllm()
    from evaluator.engines.local.worker import host

    starts, start = [], host.WorkerProcess
    monkeypatch.setattr(host, "WorkerProcess", lambda *given: starts.append(1) or start(*given))
    callback = evaluator.EvaluatorCallback(contract, overrides={"generation.engine": "vllm"})
    trained("GRPO", qwen3, "watched", [callback])
    trained("GRPO", qwen3, "alone", [])
    assert weights("watched") == weights("alone") != (qwen3 / "model.safetensors").read_bytes()
    for tag in ("train/loss", "train/rewards/reward/mean"):
        assert logged("watched", tag) == logged("alone", tag) != []
    summaries = {step: run.summary for step, run in callback.runs.items()}
    assert [each["checkpoint_step"] for each in summaries.values()] == [0, 2, 4]
    for tag, figure in {
        "accuracy": lambda each: each["accuracy"],
        "accuracy_high": lambda each: each["accuracy_ci95"][1],
        "strict_format": lambda each: each["strict_format_valid"] / 8,
        "output_tokens": lambda each: each["output_tokens_mean"],
        "difference": lambda each: each["accuracy"] - summaries[0]["accuracy"],
    }.items():
        assert logged("watched", f"eval/trial_{tag}") == [
            (n, pytest.approx(figure(s))) for n, s in summaries.items()
        ]
    assert len(starts) == 1


def test_sft_with_an_adapter_outlives_a_failure_and_resumes_with_no_step_twice(
    contract, qwen3, monkeypatch, caplog
):
    from peft import LoraConfig

    run = evaluator.Session.run

    def failing(self, *given, **keys):
        if keys["checkpoint_step"] == 4:
            raise RuntimeError("out of luck")
        return run(self, *given, **keys)

    # The contract names another model than the one that the adapter is trained on.
    other = {"model.id": shutil.copytree(qwen3, "other")}
    with monkeypatch.context() as patch:
        patch.setattr(evaluator.Session, "run", failing)
        first = trained(
            "SFT",
            qwen3,
            "job",
            [evaluator.EvaluatorCallback(contract, overrides=other)],
            peft_config=LoraConfig(target_modules=["q_proj"]),
        )
    assert (first.state.global_step, "step 4 was not evaluated" in caplog.text) == (4, True)
    callback = evaluator.EvaluatorCallback(contract, overrides=other)
    trained(
        "SFT",
        qwen3,
        "job",
        [callback],
        steps=6,
        resume=True,
        peft_config=LoraConfig(target_modules=["q_proj"]),
    )
    assert [step for step, _ in logged("job", "eval/trial_difference")] == [0, 2, 4, 6]
    assert sorted(evaluator.load_results().collect()["checkpoint_step"]) == sorted([0, 2, 4, 6] * 8)
    assert callback.runs[6].summary["model_id"] == str(qwen3.resolve())


def test_of_two_processes_only_the_main_one_evaluates(contract, qwen3):
    code = "import evaluator\nfrom tests.support.training import trained\n"
    code += f"trained('SFT', {str(qwen3)!r}, 'job', [evaluator.EvaluatorCallback('trial.toml')], steps=2)"
    Path("job.py").write_text(code)
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
        "job.py",
    ]
    local = {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(command, env=os.environ | local, capture_output=True, text=True, timeout=300)
    assert (result.returncode, "not evaluated" in result.stderr) == (0, False), result.stderr[-3000:]
    assert len(list(Path("results").glob("*/run.json"))) == 2
    assert [step for step, _ in logged("job", "eval/trial_accuracy")] == [0, 2]


def test_sealed_problems_are_refused(contract, real_data):
    with pytest.raises(evaluator.InputError, match="sealed"):
        evaluator.EvaluatorCallback(contract, overrides={"data.benchmark": "math500"})


def test_the_example(qwen3, real_data):
    flags = f"--model={qwen3}", "--steps=1", "--problems=8", "--tokens=4", "--engine=transformers"
    result = subprocess.run(
        [sys.executable, ROOT / "examples/grpo.py", *flags], capture_output=True, text=True
    )
    assert "Step 1 on MATH-500" in result.stdout, result.stderr[-3000:]
    assert len(Path("grpo/results/ledger.jsonl").read_text().splitlines()) == 1
    assert [step for step, _ in logged("grpo/model", "eval/fast_accuracy")] == [0, 1]


def test_the_commit_under_an_adapter_is_found_by_its_weights(tmp_path, monkeypatch):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    old, _ = (
        save_qwen3(tmp_path / "models--made--base/snapshots" / name, seed) for seed, name in enumerate("ab")
    )
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(old), LoraConfig(target_modules=["q_proj"]))
    assert trained_commit("made/base", model, preferred="b") == "a"
