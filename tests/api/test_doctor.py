import json
import shutil
from itertools import count
from types import SimpleNamespace

import pytest

from evaluator.engines.local.sizing import hardware
from evaluator.engines.local.worker import host, service
from tests.support.paths import ROOT, require_vllm
from tests.support.project import cli, cli_json
from tests.support.tools import put_on_path


@pytest.fixture
def doctor(project, script, monkeypatch):
    """Returns the exit status, the details of the failed checks, and the whole report."""
    monkeypatch.setattr(service, "require_build", lambda kind: None)

    def examine(*flags, device="cpu"):
        result = cli("doctor", "--contract", project.contract, f"--device={device}", "--json", *flags)
        report = json.loads(result.stdout)
        return result.exit_code, {c["name"]: c["detail"] for c in report["checks"] if not c["ok"]}, report

    return examine


@pytest.mark.model
def test_a_sound_machine_passes_on_real_vllm_and_nothing_is_stored(tmp_path, forked_workers):
    require_vllm()
    report = cli_json("doctor", "--set=generation.max_new_tokens=4")
    names = "driver torch data vllm compiler dtype disk model memory generate repeat speed"
    assert [(check["name"], check["ok"]) for check in report["checks"]] == [(n, True) for n in names.split()]
    assert report["output_tokens_per_second"] > 0 < report["start_seconds"]
    assert report["engine_settings"]["engine"] == "vllm"
    assert not list(tmp_path.iterdir())


def test_a_vllm_that_cannot_be_imported_fails_its_own_check_alone(project, tmp_path, monkeypatch):
    (tmp_path / "broken/vllm").mkdir(parents=True)
    (tmp_path / "broken/vllm/__init__.py").write_text("raise ImportError('libcudart.so.13: no such file')")
    monkeypatch.syspath_prepend(tmp_path / "broken")
    result = cli("doctor", "--contract", project.contract, "--device=cpu", "--json")
    [failed] = (check for check in json.loads(result.stdout)["checks"] if not check["ok"])
    assert (result.exit_code, failed["name"]) == (1, "vllm")
    assert "libcudart.so.13: no such file" in failed["detail"]


def test_the_batch_is_made_twice_on_engines_of_their_own(doctor, script):
    assert doctor()[:2] == (0, {})
    assert (len(script.starts), script.batches) == (2, [["Say 0", "Say 1", "Say 2", "Say 3"]] * 2)


def test_outputs_that_differ_fail(doctor, script):
    calls = count()
    script.reply = lambda prompt: str(next(calls)) if prompt == "Say 1" else "same"
    status, failed, _ = doctor()
    assert (status, list(failed)) == (1, ["repeat"])
    assert "1 of 4 outputs differed" in failed["repeat"]


def test_each_failure_has_its_remedy_and_hides_no_other(doctor, project, monkeypatch):
    put_on_path(monkeypatch, project.folder / "bin", "nvidia-smi", "echo 535.104.05")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1))
    status, failed, report = doctor(device="auto")
    assert (status, list(failed)) == (1, ["driver", "torch", "disk"])
    assert "580 or newer" in failed["driver"]
    assert "make setup ENGINE=gpu" in failed["torch"]
    assert "another --out" in failed["disk"]
    assert "generate" in report["not_checked"]
    assert "FAILED driver" in cli("doctor", "--contract", project.contract).stdout


def test_missing_data_memory_or_model_fails_before_an_engine_starts(doctor, project, script, monkeypatch):
    assert list(doctor("--set=data.file=gone.csv")[1]) == ["data"]
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert list(doctor("--set=model.id=nobody/nothing", f"--set=model.revision={'a' * 40}")[1]) == ["model"]
    monkeypatch.setattr(hardware, "free_and_total_memory", lambda device: (1 << 20, 1 << 30))
    assert list(doctor()[1]) == ["memory"]
    assert not script.starts


def test_sealed_problems_are_not_put_to_the_model(doctor, script, real_data):
    assert doctor(f"--set=data.split={ROOT}/splits/test.json")[0] == 0
    assert set(script.batches[0]) == {"1+1"}


def test_the_report_holds_no_secret(doctor, project, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "an-odd-token")
    monkeypatch.setenv("HOME", str(project.folder))
    leak = f"401 at https://ann:s3cret@mirror/a?sig=abc123 with an-odd-token, hf_{'x' * 34}, {project.folder}/job"

    def start(settings):
        raise OSError(leak)

    monkeypatch.setitem(host.BACKENDS, "vllm", start)
    assert "401 at https://***@mirror/a?*** with ***, ***, ~/job" in doctor()[1]["generate"]
